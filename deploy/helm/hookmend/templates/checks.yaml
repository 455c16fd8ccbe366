{{- /* This file renders nothing. It refuses values that would be ignored, or that cannot work together. */}}
{{- $config := include "hookmend.config" . | fromJson }}
{{- $sqlite := eq .Values.ledger.type "sqlite" }}

{{- if and .Values.receiver.enabled $sqlite }}
  {{- fail "the receiver needs ledger.type=postgres: pods on different nodes cannot share a SQLite file" }}
{{- end }}

{{- if .Values.config }}
  {{- range $group := list "hooks" "github" }}
    {{- range $key, $value := get $.Values $group }}
      {{- if $value }}{{ fail (printf "%s.%s is not used with config: say it in the file" $group $key) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- if .Values.reconcile.externalReceipts }}
    {{- fail "reconcile.externalReceipts is not used with config: give the receiver a receipts key in the file" }}
  {{- end }}
  {{- if and $config.ledger $sqlite }}
    {{- fail "config names a ledger: set ledger.type=postgres, or take that key out to use SQLite on the chart's volume" }}
  {{- end }}
  {{- if not (or $config.receivers (include "hookmend.hasInbox" .)) }}
    {{- fail "config has no receivers: add one, or set run.enabled to run its serve section and destinations" }}
  {{- end }}
{{- end }}

{{- if (.Values.run).enabled }}
  {{- if not .Values.config }}{{ fail "run.enabled needs config" }}{{ end }}
  {{- $replaced := dict
    "receiver.enabled" .Values.receiver.enabled
    "receiver.extraArgs" .Values.receiver.extraArgs
    "receiver.extraEnv" .Values.receiver.extraEnv
    "reconcile.extraArgs" .Values.reconcile.extraArgs
    "reconcile.extraEnv" .Values.reconcile.extraEnv
    "reconcile.suspend" .Values.reconcile.suspend
    "monitoring.pushgateway" .Values.monitoring.pushgateway }}
  {{- range $name, $value := $replaced }}
    {{- if $value }}{{ fail (printf "%s is not used with run.enabled, which replaces the CronJob and the receiver's pods" $name) }}{{ end }}
  {{- end }}
  {{- if and $sqlite (gt (int .Values.run.replicas) 1) }}
    {{- fail "run.replicas above 1 needs ledger.type=postgres: pods on different nodes cannot share a SQLite file" }}
  {{- end }}
  {{- if and .Values.receiver.ingress.enabled (not (include "hookmend.hasInbox" .)) }}
    {{- fail "receiver.ingress needs an inbox: give config a serve section or destinations" }}
  {{- end }}
{{- end }}
