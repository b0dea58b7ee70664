{{- $name := include "meshlet.name" . -}}
{{- $serviceMonitor := .Values.serviceMonitor | default dict -}}
{{- $dashboard := .Values.dashboard | default dict -}}

{{/* Takes (list $ LABELS). */}}
{{- define "meshlet.monitoringMetadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "meshlet.name" $root }}
  namespace: {{ quote $root.Release.Namespace }}
  labels:
    {{- merge (dict) (last . | default dict) (include "meshlet.labels" (list $root "agent") | fromYaml) | toYaml | nindent 4 }}
{{- end -}}

{{/* Takes a monitor's values. */}}
{{- define "meshlet.scrape" -}}
- port: status
  interval: {{ .interval | default "30s" }}
  relabelings:
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
    {{- with .relabelings }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .metricRelabelings }}
  metricRelabelings:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- if .Values.podMonitor.enabled }}
{{- if $serviceMonitor.enabled }}
{{- fail "podMonitor and serviceMonitor would scrape each agent twice; enable one" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "meshlet.monitoringMetadata" (list . .Values.podMonitor.labels) }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    {{- include "meshlet.agentsSelector" . | nindent 4 }}
  podMetricsEndpoints:
    {{- include "meshlet.scrape" .Values.podMonitor | nindent 4 }}
{{- end }}
{{- if $serviceMonitor.enabled }}
{{- range $component := compact (list "agent" (ternary "" "cluster" (empty (include "meshlet.split" .)))) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $component }}-metrics
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list $ $component) | nindent 4 }}
  annotations:
    consul.hashicorp.com/service-sync: "false"
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # An agent that is not ready has the most to tell.
  selector:
    {{- include "meshlet.selector" (list $ $component) | nindent 4 }}
  ports:
    - {name: status, port: {{ $.Values.statusPort }}, targetPort: status}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "meshlet.monitoringMetadata" (list . $serviceMonitor.labels) }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    {{- include "meshlet.agentsSelector" . | nindent 4 }}
  endpoints:
    {{- include "meshlet.scrape" $serviceMonitor | nindent 4 }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "meshlet.monitoringMetadata" (list . .Values.prometheusRule.labels) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "docs/runbook.md#" (printf "%s#" (.Values.prometheusRule.runbookUrl | default "docs/runbook.md")) | trim | nindent 2 }}
{{- end }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) ($dashboard.labels | default (dict "grafana_dashboard" "1")) (include "meshlet.labels" (list . "agent") | fromYaml) | toYaml | nindent 4 }}
data:
  meshlet.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
