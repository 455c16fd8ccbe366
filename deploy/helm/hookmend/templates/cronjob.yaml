{{- /* What a container needs to find the ledger, the file and the secrets. */}}
{{- define "hookmend.reconcileSettings" }}
{{- with include "hookmend.envFrom" . }}
{{- . | nindent 0 }}
{{- end }}
env:
  {{- include "hookmend.env" . | nindent 2 }}
  - name: HOOKMEND_HEARTBEAT_URL
    valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: heartbeat-url, optional: true}}
  {{- if .Values.reconcile.externalReceipts }}
  - name: HOOKMEND_RECEIPTS
    valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: receipts-url}}
  {{- end }}
  {{- with .Values.reconcile.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
resources: {{- toYaml .Values.reconcile.resources | nindent 2 }}
volumeMounts:
  - {name: credential, mountPath: /etc/hookmend, readOnly: true}
  {{- include "hookmend.volumeMounts" . | nindent 2 }}
{{- end }}

{{- if include "hookmend.hasCronJob" . }}
{{- $credential := ternary "github-token" "private-key" (empty .Values.github.appId) -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "hookmend.name" . }}
  labels: {{- include "hookmend.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.reconcile.schedule | quote }}
  suspend: {{ .Values.reconcile.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: {{ int64 .Values.reconcile.timeoutSeconds }}
  successfulJobsHistoryLimit: 2
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # --timeout, and time to start and then to send alerts and metrics.
      activeDeadlineSeconds: {{ add .Values.reconcile.timeoutSeconds 120 }}
      backoffLimit: 1
      podFailurePolicy:
        rules:
          # A wrong command line or an open gap is the same on a second try.
          - action: FailJob
            onExitCodes: {containerName: reconcile, operator: In, values: [2, 3]}
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        metadata:
          labels: {{- include "hookmend.labels" . | nindent 12 }}
            app.kubernetes.io/component: reconcile
          {{- with .Values.podAnnotations }}
          annotations: {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          restartPolicy: Never
          {{- include "hookmend.pod" . | nindent 10 }}
          initContainers:
            - {{ include "hookmend.migrate" . | indent 14 | trim }}
              {{- include "hookmend.reconcileSettings" . | trim | nindent 14 }}
          containers:
            - name: reconcile
              {{- include "hookmend.container" . | nindent 14 }}
              args: {{- include "hookmend.reconcileArgs" . | nindent 16 }}
              {{- include "hookmend.reconcileSettings" . | trim | nindent 14 }}
          volumes:
            - name: credential
              {{- if .Values.config }}
              {{- include "hookmend.configVolume" . | nindent 14 }}
              {{- else }}
              secret:
                secretName: {{ .Values.existingSecret | quote }}
                items: [{key: {{ $credential }}, path: {{ $credential }}}]
              {{- end }}
            {{- include "hookmend.volumes" . | nindent 12 }}
{{- end }}
