{{- with .Values.receiver.ingress }}
{{- if and $.Values.receiver.enabled .enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "hookmend.name" $ }}
  labels: {{- include "hookmend.receiverLabels" $ | nindent 4 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ required "set receiver.ingress.host" .host | quote }}
      http:
        paths:
          {{- range compact (list "/webhooks/github" (ternary "/api" "" .exposeApi)) }}
          - path: {{ . }}
            pathType: Prefix
            backend: {service: {name: {{ include "hookmend.name" $ }}, port: {name: http}}}
          {{- end }}
{{- end }}
{{- end }}
