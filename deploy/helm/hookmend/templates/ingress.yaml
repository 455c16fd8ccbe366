{{- with .Values.receiver.ingress }}
{{- if and (include "hookmend.hasInbox" $) .enabled -}}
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
          {{- $path := include "hookmend.webhookPath" $ }}
          {{- if contains "${" $path }}
          {{- fail "the Ingress cannot follow a webhook-path with ${NAME}: write the path out" }}
          {{- end }}
          - path: {{ quote $path }}
            {{- /* As a prefix, either of these two would also let /api through. */}}
            pathType: {{ has $path (list "/" "/api") | ternary "Exact" "Prefix" }}
            backend: {service: {name: {{ include "hookmend.name" $ }}, port: {name: http}}}
          {{- if .exposeApi }}
          - path: /api
            pathType: Prefix
            backend: {service: {name: {{ include "hookmend.name" $ }}, port: {name: http}}}
          {{- end }}
{{- end }}
{{- end }}
