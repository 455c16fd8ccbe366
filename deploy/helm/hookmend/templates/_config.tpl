{{/*
What the chart knows of the configuration file. A helper that answers yes or no gives "true" or nothing.
An upgrade with --reuse-values lacks the newer values, so they are read as (.Values.run).enabled is.
*/}}

{{- define "hookmend.configText" -}}
{{- if kindIs "string" .Values.config }}{{ .Values.config }}{{ else }}{{ toYaml .Values.config }}{{ "\n" }}{{ end }}
{{- end }}

{{/* The file as JSON, for fromJson. It is an empty map if there is no file. */}}
{{- define "hookmend.config" -}}
{{- $config := dict }}
{{- if .Values.config }}{{ $config = include "hookmend.configText" . | fromYaml }}{{ end }}
{{- with $config.Error }}{{ fail (printf "config is not a YAML map: %s" .) }}{{ end }}
{{- toJson $config }}
{{- end }}

{{- define "hookmend.configPath" -}}
/etc/hookmend/hookmend.yaml
{{- end }}

{{- define "hookmend.hasCronJob" -}}
{{- $config := include "hookmend.config" . | fromJson }}
{{- if and (not (.Values.run).enabled) (or (not .Values.config) $config.receivers) }}true{{ end }}
{{- end }}

{{- define "hookmend.hasDeployment" -}}
{{- if or .Values.receiver.enabled (.Values.run).enabled }}true{{ end }}
{{- end }}

{{- define "hookmend.hasInbox" -}}
{{- $config := include "hookmend.config" . | fromJson }}
{{- $fileHasInbox := or (hasKey $config "serve") $config.destinations }}
{{- if or .Values.receiver.enabled (and (.Values.run).enabled $fileHasInbox) }}true{{ end }}
{{- end }}

{{/* Each key of the Secret is a variable for ${NAME}. */}}
{{- define "hookmend.envFrom" -}}
{{- $sources := .Values.extraEnvFrom | default list }}
{{- if .Values.config }}{{ $sources = prepend $sources (dict "secretRef" (dict "name" .Values.existingSecret)) }}{{ end }}
{{- with $sources }}envFrom: {{- toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* The Secret's keys lie beside the file, so that a relative path in the file finds them. */}}
{{- define "hookmend.configVolume" -}}
projected:
  sources:
    - configMap: {name: {{ include "hookmend.name" . }}}
    - secret: {name: {{ .Values.existingSecret | quote }}}
{{- end }}

{{/* A variable ranks below the file, so these apply only where the file's serve section says nothing. */}}
{{- define "hookmend.inboxDefaults" -}}
{{- $serve := (include "hookmend.config" . | fromJson).serve | default dict -}}
- {name: HOOKMEND_WEBHOOK_PATH, value: {{ include "hookmend.webhookPath" . | quote }}}
{{- if not (or (hasKey $serve "webhook-secret") (hasKey $serve "webhook-secret-file")) }}
- {name: HOOKMEND_WEBHOOK_SECRET_FILE, value: /etc/hookmend/webhook-secret}
{{- end }}
{{- end }}
