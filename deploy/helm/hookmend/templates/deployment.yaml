{{- /* What a container needs to find the ledger, the file and the secrets. */}}
{{- define "hookmend.deploymentSettings" }}
{{- $command := ternary "serve" "run" (empty (.Values.run).enabled) }}
{{- $settings := ternary .Values.receiver .Values.run (eq $command "serve") }}
{{- $hasInbox := include "hookmend.hasInbox" . }}
{{- with include "hookmend.envFrom" . }}
{{- . | nindent 0 }}
{{- end }}
env:
  {{- include "hookmend.env" . | nindent 2 }}
  {{- if $hasInbox }}
  - name: HOOKMEND_WEBHOOK_SECRET
    valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: webhook-secret-next, optional: true}}
  {{- end }}
  {{- if and $hasInbox .Values.config }}
  {{- include "hookmend.inboxDefaults" . | nindent 2 }}
  {{- end }}
  {{- if eq $command "run" }}
  - name: HOOKMEND_HEARTBEAT_URL
    valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: heartbeat-url, optional: true}}
  {{- end }}
  {{- with $settings.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
resources: {{- toYaml ($settings.resources | default dict) | nindent 2 }}
volumeMounts:
  - {name: secret, mountPath: /etc/hookmend, readOnly: true}
  {{- include "hookmend.volumeMounts" . | nindent 2 }}
{{- end }}

{{- /* One Deployment runs either serve or run. Its name and selector are the same for both, so a switch is a rolling update. */}}
{{- if include "hookmend.hasDeployment" . }}
{{- $command := ternary "serve" "run" (empty (.Values.run).enabled) }}
{{- $settings := ternary .Values.receiver .Values.run (eq $command "serve") }}
{{- $hasInbox := include "hookmend.hasInbox" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hookmend.name" . }}
  labels: {{- include "hookmend.receiverLabels" . | nindent 4 }}
spec:
  replicas: {{ $settings.replicas | default 1 }}
  strategy:
    {{- if eq .Values.ledger.type "sqlite" }}
    # The old pod must let go of the volume before the new one can mount it.
    type: Recreate
    {{- else }}
    rollingUpdate: {maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "hookmend.receiverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hookmend.receiverLabels" . | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- if .Values.config }}
      {{- $_ := set $annotations "checksum/config" (include "hookmend.configText" . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "hookmend.pod" . | nindent 6 }}
      initContainers:
        - {{ include "hookmend.migrate" . | indent 10 | trim }}
          {{- include "hookmend.deploymentSettings" . | trim | nindent 10 }}
      containers:
        - name: {{ $command }}
          {{- include "hookmend.container" . | nindent 10 }}
          args:
            - {{ $command }}
            {{- include "hookmend.deploymentFlags" . | nindent 12 }}
            {{- with $settings.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- include "hookmend.deploymentSettings" . | trim | nindent 10 }}
          ports:
            {{- if $hasInbox }}
            - {name: http, containerPort: 8080}
            {{- end }}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: {{ and $hasInbox .Values.receiver.readinessPort | default "admin" }}}
            timeoutSeconds: 3
          lifecycle:
            # Time for the Service to stop sending, before the drain begins.
            preStop: {sleep: {seconds: 5}}
      volumes:
        - name: secret
          {{- if .Values.config }}
          {{- include "hookmend.configVolume" . | nindent 10 }}
          {{- else }}
          secret:
            secretName: {{ .Values.existingSecret | quote }}
            items: [{key: webhook-secret, path: webhook-secret}]
          {{- end }}
        {{- include "hookmend.volumes" . | nindent 8 }}
{{- end }}
