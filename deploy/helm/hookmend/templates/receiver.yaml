{{- if .Values.receiver.enabled -}}
{{- if ne .Values.ledger.type "postgres" }}
{{- fail "the receiver needs ledger.type=postgres: pods on different nodes cannot share a SQLite file" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hookmend.name" . }}
  labels: {{- include "hookmend.receiverLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.receiver.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "hookmend.receiverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hookmend.receiverLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "hookmend.pod" . | nindent 6 }}
      containers:
        - name: serve
          {{- include "hookmend.container" . | nindent 10 }}
          args: {{- concat (list "serve" "--admin-listen=:9090" "--webhook-secret-file=/etc/hookmend/webhook-secret") .Values.receiver.extraArgs | toYaml | nindent 12 }}
          env:
            {{- include "hookmend.env" . | nindent 12 }}
            - name: HOOKMEND_WEBHOOK_SECRET
              valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: webhook-secret-next, optional: true}}
            {{- with .Values.receiver.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 3
          lifecycle:
            # Time for the Service to stop sending, before the drain begins.
            preStop: {sleep: {seconds: 5}}
          resources: {{- toYaml .Values.receiver.resources | nindent 12 }}
          volumeMounts:
            - {name: secret, mountPath: /etc/hookmend, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secret
          secret:
            secretName: {{ .Values.existingSecret | quote }}
            items: [{key: webhook-secret, path: webhook-secret}]
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hookmend.name" . }}
  labels: {{- include "hookmend.receiverLabels" . | nindent 4 }}
spec:
  selector: {{- include "hookmend.receiverLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: admin, port: 9090, targetPort: admin}
{{- end }}
