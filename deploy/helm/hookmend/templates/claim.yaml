{{- if and (eq .Values.ledger.type "sqlite") (not .Values.ledger.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "hookmend.name" . }}
  labels: {{- include "hookmend.labels" . | nindent 4 }}
  annotations:
    # The ledger may hold the only copy of a payload.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.ledger.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.ledger.size | quote }}}
{{- end }}
