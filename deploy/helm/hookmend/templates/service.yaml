{{- if include "hookmend.hasDeployment" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hookmend.name" . }}
  labels: {{- include "hookmend.receiverLabels" . | nindent 4 }}
  {{- with (.Values.service).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "hookmend.receiverLabels" . | nindent 4 }}
  ports:
    {{- if include "hookmend.hasInbox" . }}
    - {name: http, port: 8080, targetPort: http}
    {{- end }}
    - {name: admin, port: 9090, targetPort: admin}
{{- end }}
