{{- with .Values.monitoring }}
{{- if and .serviceMonitor (not (include "hookmend.hasDeployment" $)) }}
{{- fail "monitoring.serviceMonitor scrapes the receiver or run: enable one, or set monitoring.pushgateway" }}
{{- else if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "hookmend.name" $ }}
  labels: {{- merge (include "hookmend.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hookmend.receiverLabels" $ | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics, interval: 1m}
{{- end }}
{{- if .prometheusRule }}
{{- $base := ternary "" (printf "%s/" (trimSuffix "/" .runbookBase)) (empty .runbookBase) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "hookmend.name" $ }}
  labels: {{- merge (include "hookmend.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec: {{- $.Files.Get "files/rules.yaml" | replace "runbook_url: " (printf "runbook_url: %s" $base) | nindent 2 }}
{{- end }}
{{- end }}
