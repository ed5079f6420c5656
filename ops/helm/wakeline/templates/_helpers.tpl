{{/* Each of these takes a list: the chart's context, and "worker" or "gateway". */}}

{{- define "wakeline.selector" -}}
app.kubernetes.io/name: wakeline
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "wakeline.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "wakeline.selector" . | nindent 2 }}
{{- end }}

{{/* A Deployment's spec, up to the fields of the pod that are its own. */}}
{{- define "wakeline.deployment" -}}
{{- $pod := (first .).Values.pod -}}
selector:
  matchLabels:
    {{- include "wakeline.selector" . | nindent 4 }}
# An old pod stops only once a new one is ready.
strategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
template:
  metadata:
    labels:
      {{- merge (include "wakeline.selector" . | fromYaml) $pod.labels | toYaml | nindent 6 }}
    {{- with $pod.annotations }}
    annotations:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    {{- range $name, $value := omit $pod "labels" "annotations" "volumes" "volumeMounts" }}
    {{- if $value }}
    {{ $name }}: {{ toJson $value }}
    {{- end }}
    {{- end }}
    {{- if not $pod.serviceAccountName }}
    automountServiceAccountToken: false
    {{- end }}
    # A Service named wakeline would set WAKELINE_PORT to a URL.
    enableServiceLinks: false
    # As process 1, Python would miss a SIGTERM that comes during its imports, and nothing would reap orphans.
    shareProcessNamespace: true
    {{- if not $pod.affinity }}
    # Not a spread constraint, which would switch off the scheduler's own spreading over zones.
    affinity:
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "wakeline.selector" . | nindent 18 }}
    {{- end }}
    volumes:
      - {name: tmp, emptyDir: {}}
      {{- range $pod.volumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}

{{/* The fields of a container that workers and gateways have in common. */}}
{{- define "wakeline.container" -}}
{{- $values := (first .).Values -}}
{{- $own := get $values (last .) -}}
name: {{ last . }}
image: {{ required "Set `image` to your app's image, which is built on that of ops/Dockerfile." $values.image | quote }}
command: [wakeline]
envFrom:
  {{- range compact (list $values.secret $own.secret) }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
env:
  {{- range $name, $value := $values.env }}
  {{- /* On its own, `quote` would write a large number with an exponent. */}}
  - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
  {{- end }}
resources: {{ toJson $own.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- range $values.pod.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
# Five minutes to start, which for a worker includes importing the app and opening its `deps`.
startupProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
{{- end }}

{{- define "wakeline.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "wakeline.metadata" . | nindent 2 }}
spec:
  # Kubernetes rounds it up, so even a single pod lets its node be drained.
  maxUnavailable: 25%
  # No pod is ready while Redis is away, and that must not hold a node's drain up.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "wakeline.selector" . | nindent 6 }}
{{- end }}
