{{- $name := include "meshlet.name" . -}}
{{- $split := include "meshlet.split" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "agent") | nindent 4 }}
data:
  meshlet.conf: |
    {{- include "meshlet.conf" . | trim | nindent 4 }}
{{- if not .Values.priorityClassName }}
---
# Some clusters keep system-node-critical for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  labels:
    {{- include "meshlet.labels" (list . "agent") | nindent 4 }}
value: 1000000
description: Keeps meshlet running on a full node, since that node's pods depend on it.
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "agent") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "meshlet.selector" (list . "agent") | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    {{- $strategy := .Values.updateStrategy | default dict }}
    type: {{ $strategy.type | default "RollingUpdate" }}
    {{- if ne (toString $strategy.type) "OnDelete" }}
    rollingUpdate:
      maxSurge: 0  # Two agents on one node could undo each other's writes.
      maxUnavailable: {{ dig "rollingUpdate" "maxUnavailable" .Values.maxUnavailable $strategy }}
    {{- end }}
  template:
    {{- $purge := list "purge" }}
    {{- if .Values.purge.mesh }}{{ $purge = append $purge "--mesh" }}{{ end }}
    {{- if and .Values.purge.routes (not $split) }}{{ $purge = append $purge "--routes" }}{{ end }}
    {{- /* By a variable, which an image that knows no roles ignores, and so goes on syncing. */}}
    {{- include "meshlet.agentPod" (dict
          "root" .
          "component" "agent"
          "account" (include "meshlet.serviceAccount" .)
          "options" list
          "env" (ternary (list (dict "name" "MESHLET_AGENT_ROLE" "value" "node")) list (not (empty $split)))
          "consulAddress" ""
          "consulToken" .Values.consul.token
          "redis" (include "meshlet.nodesNeedRedis" .)
          "port" .Values.statusPort
          "purge" $purge
          "resources" dict) | nindent 4 }}
      {{- range $field := list "nodeSelector" "affinity" "tolerations" }}
      {{- with index $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
