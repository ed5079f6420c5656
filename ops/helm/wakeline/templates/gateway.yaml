{{- if .Values.gateway.enabled }}
{{- $gateway := list . "gateway" }}
{{- $env := .Values.env -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wakeline.metadata" $gateway | nindent 2 }}
spec:
  replicas: {{ int .Values.gateway.replicas }}
  {{- include "wakeline.deployment" $gateway | nindent 2 }}
      # The preStop hook, the drain, 3 s after which a gateway that hangs has ended itself, and 2 s to spare.
      terminationGracePeriodSeconds: {{ add 5 $env.WAKELINE_GATEWAY_DRAIN 5 }}
      containers:
        - {{ include "wakeline.container" $gateway | indent 10 | trim }}
          args: [serve]
          ports:
            - {name: http, containerPort: {{ int $env.WAKELINE_PORT }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # A gateway stops listening at SIGTERM, and proxies take a moment to learn that its pod is going.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "wakeline.metadata" $gateway | nindent 2 }}
spec:
  selector:
    {{- include "wakeline.selector" $gateway | nindent 4 }}
  ports:
    - {name: http, port: {{ int $env.WAKELINE_PORT }}, targetPort: http}
---
{{ include "wakeline.disruptionBudget" $gateway }}
{{- end }}
