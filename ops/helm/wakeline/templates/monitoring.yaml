{{- if .Values.monitoring.enabled }}
{{- range $component := compact (list "worker" (ternary "gateway" "" .Values.gateway.enabled)) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ toJson $.Values.monitoring.labels }}
spec:
  selector:
    matchLabels:
      {{- include "wakeline.selector" (list $ $component) | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
      {{- if eq $component "gateway" }}
      authorization:
        credentials: {name: {{ quote $.Values.secret }}, key: WAKELINE_TOKEN}
      {{- end }}
      # The rules find targets by this job. The Operator sets `namespace` to the pod's.
      relabelings:
        - {action: replace, targetLabel: job, replacement: wakeline-{{ $component }}s}
{{- end }}

{{- /* Each selector gets this namespace, or two releases would record each series and fire each alert twice. */}}
{{- $rules := .Files.Get "rules.yml" | required "rules.yml is missing. Copy the chart with `helm package`, which follows its links." | fromYaml }}
{{- $scoped := printf "${0}{namespace=%q}" .Release.Namespace }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := regexReplaceAll `\b(up|(\w+:)?wakeline_[\w:]+)\b` .expr $scoped | replace "}{" ", " | set . "expr" }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  # The rules take a namespace for one pool. With a fixed name, Helm refuses a second release that would mix with it.
  name: wakeline
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
