{{- $worker := list . "worker" }}
{{- $env := .Values.env -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wakeline.metadata" $worker | nindent 2 }}
spec:
  {{- /* With autoscaling, a number here would undo KEDA's at each upgrade. */}}
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.worker.replicas }}
  {{- end }}
  {{- include "wakeline.deployment" $worker | nindent 2 }}
      # The drain, 12 s after which a worker that hangs has ended itself, and 3 s to spare.
      terminationGracePeriodSeconds: {{ add $env.WAKELINE_DRAIN 15 }}
      containers:
        - {{ include "wakeline.container" $worker | indent 10 | trim }}
          args: [worker, {{ quote .Values.worker.app }}]
          ports:
            - {name: http, containerPort: {{ int $env.WAKELINE_METRICS_PORT }}}
          # A tool that holds the GIL silences the port, though the worker keeps its sessions for blocked_loop_seconds.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ add (div $env.WAKELINE_BLOCKED_LOOP_SECONDS 10) 3 }}
---
{{ include "wakeline.disruptionBudget" $worker }}
