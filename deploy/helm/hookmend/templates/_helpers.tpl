{{/* A CronJob's name may have 52 characters. */}}
{{- define "hookmend.name" -}}
{{- ternary .Release.Name (printf "%s-hookmend" .Release.Name) (contains "hookmend" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "hookmend.labels" -}}
app.kubernetes.io/name: hookmend
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hookmend.receiverLabels" -}}
{{ include "hookmend.labels" . }}
app.kubernetes.io/component: receiver
{{- end }}

{{- define "hookmend.pod" -}}
automountServiceAccountToken: false
# A Service named hookmend would otherwise set HOOKMEND_ variables.
enableServiceLinks: false
terminationGracePeriodSeconds: 45
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "hookmend.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The ledger and the alert channels. A missing ledger-url must stop the pod, so it is not optional. */}}
{{- define "hookmend.env" -}}
- name: HOOKMEND_LEDGER
{{- if eq .Values.ledger.type "postgres" }}
  valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: ledger-url}}
{{- else }}
  value: /var/lib/hookmend/ledger.db
{{- end }}
{{- range list "alert-webhook-url" "alert-slack-url" "alert-pagerduty-key" }}
- name: HOOKMEND_{{ upper . | replace "-" "_" }}
  valueFrom: {secretKeyRef: {name: {{ $.Values.existingSecret | quote }}, key: {{ . }}, optional: true}}
{{- end }}
{{- end }}

{{/* Helm reads a large number as a float, so ids go through int64. */}}
{{- define "hookmend.reconcileArgs" -}}
{{- $hooks := .Values.hooks }}
{{- if not (or $hooks.repos $hooks.orgHooks $hooks.appHook $hooks.orgRepos $hooks.installedRepos) }}
{{- fail "say whose hooks: set hooks.repos, hooks.orgHooks, hooks.appHook, hooks.orgRepos or hooks.installedRepos" }}
{{- else if and (or $hooks.orgRepos $hooks.installedRepos) (not $hooks.urls) }}
{{- fail "hooks.orgRepos and hooks.installedRepos need hooks.urls, to tell your hooks from other people's" }}
{{- else if and (or $hooks.appHook $hooks.installedRepos) (not .Values.github.appId) }}
{{- fail "hooks.appHook and hooks.installedRepos need github.appId" }}
{{- end }}
{{- $args := list "reconcile" (printf "--timeout=%ds" (int64 .Values.reconcile.timeoutSeconds)) }}
{{- range $flag, $values := dict "repo" $hooks.repos "org-hooks" $hooks.orgHooks "org-repos" $hooks.orgRepos "hook-url" $hooks.urls }}
{{- range $values }}{{ $args = append $args (printf "--%s=%s" $flag .) }}{{ end }}
{{- end }}
{{- if $hooks.appHook }}{{ $args = append $args "--app-hook" }}{{ end }}
{{- if $hooks.installedRepos }}{{ $args = append $args "--installed-repos" }}{{ end }}
{{- with .Values.github.apiUrl }}{{ $args = append $args (printf "--api-url=%s" .) }}{{ end }}
{{- with .Values.github.appId }}
{{- $args = concat $args (list (printf "--app-id=%d" (int64 .)) "--private-key-file=/etc/hookmend/private-key") }}
{{- else }}
{{- $args = append $args "--token-file=/etc/hookmend/github-token" }}
{{- end }}
{{- with .Values.github.installationId }}{{ $args = append $args (printf "--installation-id=%d" (int64 .)) }}{{ end }}
{{- with .Values.monitoring.pushgateway }}
{{- $args = append $args (printf "--pushgateway=%s/metrics/job/%s/namespace/%s" (trimSuffix "/" .) (include "hookmend.name" $) $.Release.Namespace) }}
{{- end }}
{{- concat $args .Values.reconcile.extraArgs | toYaml }}
{{- end }}
