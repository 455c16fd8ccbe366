{{- if .Values.config -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hookmend.name" . }}
  labels: {{- include "hookmend.labels" . | nindent 4 }}
data:
  hookmend.yaml: {{ include "hookmend.configText" . | quote }}
{{- end }}
