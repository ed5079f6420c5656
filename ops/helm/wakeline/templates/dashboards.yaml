{{- if .Values.dashboards.enabled }}
{{- $files := .Files.Glob "dashboards/*.json" }}
{{- if not $files }}
{{- fail "The dashboards are missing. Copy the chart with `helm package`, which follows its links." }}
{{- end }}
{{- range $path, $_ := $files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ toJson $.Values.dashboards.labels }}
data:
  # The sidecar puts the files of all ConfigMaps in one folder.
  wakeline-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
