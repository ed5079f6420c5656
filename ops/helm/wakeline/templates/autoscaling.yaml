{{- if .Values.autoscaling.enabled }}
{{- $scaling := .Values.autoscaling }}
{{- $fewest := int .Values.worker.replicas }}
{{- if not (or .Values.monitoring.enabled $scaling.query) }}
{{- fail "Autoscaling reads one of the chart's Prometheus rules. Set monitoring.enabled, or an autoscaling.query of your own." }}
{{- end }}
{{- if and (eq $fewest 0) (not .Values.gateway.enabled) (not $scaling.query) }}
{{- fail "While no worker runs, only a gateway reports the backlog. Set gateway.enabled, or worker.replicas to 1 or more." }}
{{- end }}
{{- if gt $fewest (int $scaling.maxReplicas) }}
{{- fail "With autoscaling, worker.replicas is the fewest workers. Lower it, or raise autoscaling.maxReplicas." }}
{{- end }}

{{- /* The rule leaves stranded sessions out. But with no worker up, any that waits for a version is stranded, so they count as one. */}}
{{- $here := printf "{namespace=%q}" .Release.Namespace }}
{{- $wanted := printf "max(namespace:wakeline_slots_wanted:sum%s) + (max(wakeline_stranded_sessions%s) > bool 0)" $here $here -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "wakeline.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ .Release.Name }}-worker}
  minReplicaCount: {{ $fewest }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "Set autoscaling.prometheus to the URL at which KEDA reaches Prometheus." $scaling.prometheus | quote }}
        query: {{ default $wanted $scaling.query | quote }}
        # 80% of a pod's slots.
        threshold: {{ mulf .Values.env.WAKELINE_CONCURRENCY .Values.env.WAKELINE_PROCESSES 0.8 | quote }}
        # The series are missing while Redis is away. That must not read as an idle pool.
        ignoreNullValues: "false"
{{- end }}
