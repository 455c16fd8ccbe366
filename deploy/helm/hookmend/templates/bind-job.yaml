{{- /*
Most storage classes bind a claim only when a pod mounts it, and helm --wait waits until it is bound.
The CronJob's first pod may be hours away, so this Job mounts the claim at once and does nothing else.
It cannot be a hook: Helm runs those before the claim exists, or after the wait.
*/}}
{{- define "hookmend.bindPod" -}}
metadata:
  labels: {{- include "hookmend.labels" . | nindent 4 }}
    app.kubernetes.io/component: bind-volume
  {{- with .Values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: Never
  {{- include "hookmend.pod" . | nindent 2 }}
  containers:
    - name: bind-volume
      {{- include "hookmend.container" . | nindent 6 }}
      args: [version]
      resources: {{- toYaml .Values.reconcile.resources | nindent 8 }}
      volumeMounts:
        - {name: ledger, mountPath: /var/lib/hookmend}
  volumes:
    - name: ledger
      persistentVolumeClaim: {claimName: {{ include "hookmend.name" . | quote }}}
{{- end }}

{{- $ownsClaim := and (eq .Values.ledger.type "sqlite") (not .Values.ledger.existingClaim) }}
{{- if and $ownsClaim .Values.ledger.bindJob (include "hookmend.hasCronJob" .) }}
{{- $pod := include "hookmend.bindPod" . -}}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's pod cannot be changed, so each version of the pod has a Job of its own.
  name: {{ include "hookmend.name" . | trunc 48 | trimSuffix "-" | trimSuffix "." }}-bind-{{ sha256sum $pod | trunc 8 }}
  labels: {{- include "hookmend.labels" . | nindent 4 }}
spec:
  template: {{- $pod | nindent 4 }}
{{- end }}
