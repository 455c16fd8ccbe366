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

{{/* The inbox's path, without a trailing slash. An upgrade with --reuse-values may have no webhookPath. */}}
{{- define "hookmend.webhookPath" -}}
{{- $serve := (include "hookmend.config" . | fromJson).serve | default dict }}
{{- get $serve "webhook-path" | default .Values.receiver.webhookPath | default "/webhooks/github" | trimSuffix "/" | default "/" -}}
{{- end }}

{{/* The Service and the probes need these ports, so they are flags, which beat the file. */}}
{{- define "hookmend.deploymentFlags" -}}
{{- $flags := list "--admin-listen=:9090" }}
{{- if (.Values.console).open }}{{ $flags = append $flags "--console-open" }}{{ end }}
{{- if .Values.config }}
  {{- if include "hookmend.hasInbox" . }}{{ $flags = append $flags "--listen=:8080" }}{{ end }}
  {{- $flags = append $flags (print "--config=" (include "hookmend.configPath" .)) }}
{{- else }}
  {{- $flags = append $flags "--webhook-secret-file=/etc/hookmend/webhook-secret" }}
  {{- $path := include "hookmend.webhookPath" . }}
  {{- if ne $path "/webhooks/github" }}{{ $flags = append $flags (printf "--webhook-path=%s" $path) }}{{ end }}
{{- end }}
{{- toYaml $flags }}
{{- end }}

{{/* Empty means the namespace's default account. */}}
{{- define "hookmend.serviceAccountName" -}}
{{- if (.Values.serviceAccount).name }}{{ .Values.serviceAccount.name }}
{{- else if (.Values.serviceAccount).create }}{{ include "hookmend.name" . }}
{{- end }}
{{- end }}

{{- define "hookmend.volumeMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if eq .Values.ledger.type "sqlite" }}
- {name: ledger, mountPath: /var/lib/hookmend}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "hookmend.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- if eq .Values.ledger.type "sqlite" }}
- name: ledger
  persistentVolumeClaim: {claimName: {{ default (include "hookmend.name" .) .Values.ledger.existingClaim | quote }}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "hookmend.pod" -}}
automountServiceAccountToken: false
{{- with include "hookmend.serviceAccountName" . }}
serviceAccountName: {{ quote . }}
{{- end }}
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

{{/*
Each pod migrates the ledger first. No liveness probe can cut that short, and a CronJob without alert channels would not do it itself.
A hook would not do: Helm runs those before the volume, the ConfigMap and the service account exist.
*/}}
{{- define "hookmend.migrate" -}}
name: migrate
{{ include "hookmend.container" . }}
args: [migrate]
{{- end }}

{{/* The ledger and the alert channels. A missing ledger-url must stop the pod, unless the file names the ledger. */}}
{{- define "hookmend.env" -}}
{{- $config := include "hookmend.config" . | fromJson -}}
- name: HOOKMEND_LEDGER
{{- if eq .Values.ledger.type "postgres" }}
  valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: ledger-url{{ if $config.ledger }}, optional: true{{ end }}}}
{{- else }}
  value: /var/lib/hookmend/ledger.db
{{- end }}
{{- if .Values.config }}
{{- /* A command that is run by hand in the pod finds the file by this. */}}
- {name: HOOKMEND_CONFIG, value: {{ include "hookmend.configPath" . }}}
{{- end }}
{{- range list "alert-webhook-url" "alert-slack-url" "alert-pagerduty-key" }}
- name: HOOKMEND_{{ upper . | replace "-" "_" }}
  valueFrom: {secretKeyRef: {name: {{ $.Values.existingSecret | quote }}, key: {{ . }}, optional: true}}
{{- end }}
{{- end }}

{{/* The flags that stand in for a file. Helm reads a large number as a float, so ids go through int64. */}}
{{- define "hookmend.hookFlags" -}}
{{- $hooks := .Values.hooks }}
{{- if not (or $hooks.repos $hooks.orgHooks $hooks.appHook $hooks.orgRepos $hooks.installedRepos) }}
{{- fail "say whose hooks: set hooks.repos, hooks.orgHooks, hooks.appHook, hooks.orgRepos or hooks.installedRepos, or give a file as config" }}
{{- else if and (or $hooks.orgRepos $hooks.installedRepos) (not $hooks.urls) }}
{{- fail "hooks.orgRepos and hooks.installedRepos need hooks.urls, to tell your hooks from other people's" }}
{{- else if and (or $hooks.appHook $hooks.installedRepos) (not .Values.github.appId) }}
{{- fail "hooks.appHook and hooks.installedRepos need github.appId" }}
{{- end }}
{{- $args := list }}
{{- range $flag, $values := dict "repo" $hooks.repos "org-hooks" $hooks.orgHooks "org-repos" $hooks.orgRepos "hook-url" $hooks.urls }}
{{- range $values }}{{ $args = append $args (printf "--%s=%s" $flag .) }}{{ end }}
{{- end }}
{{- if $hooks.appHook }}{{ $args = append $args "--app-hook" }}{{ end }}
{{- if $hooks.installedRepos }}{{ $args = append $args "--installed-repos" }}{{ end }}
{{- with .Values.github.apiUrl }}{{ $args = append $args (printf "--api-url=%s" .) }}{{ end }}
{{- with .Values.github.appId }}
{{- $args = concat $args (list (print "--app-id=" (ternary . (int64 .) (kindIs "string" .))) "--private-key-file=/etc/hookmend/private-key") }}
{{- else }}
{{- $args = append $args "--token-file=/etc/hookmend/github-token" }}
{{- end }}
{{- with .Values.github.installationId }}{{ $args = append $args (printf "--installation-id=%d" (int64 .)) }}{{ end }}
{{- toJson $args }}
{{- end }}

{{- define "hookmend.reconcileArgs" -}}
{{- $args := list "reconcile" (printf "--timeout=%ds" (int64 .Values.reconcile.timeoutSeconds)) }}
{{- if .Values.config }}
{{- $args = append $args (print "--config=" (include "hookmend.configPath" .)) }}
{{- else }}
{{- $args = concat $args (include "hookmend.hookFlags" . | fromJsonArray) }}
{{- end }}
{{- with .Values.monitoring.pushgateway }}
{{- $args = append $args (printf "--pushgateway=%s/metrics/job/%s/namespace/%s" (trimSuffix "/" .) (include "hookmend.name" $) $.Release.Namespace) }}
{{- end }}
{{- concat $args .Values.reconcile.extraArgs | toYaml }}
{{- end }}
