{{- if include "meshlet.split" . }}
{{- $cluster := .Values.cluster | default dict }}
{{- $port := int .Values.statusPort }}
{{- /* By an option, which an image that knows no roles refuses. Under a name that is no node's, it
would remove every instance from the Consul agent. */}}
{{- $options := list "--set" "agent.role=cluster" "--set" "node.name=$(POD_NAME)" }}
{{- if dig "consul" "token" "secretName" "" $cluster }}
{{- $options = concat $options (list "--set" "consul.auth_method=") }}
{{- end }}
{{- if .Values.hostNetwork }}
{{- $port = add1 $port }}
{{- if gt $port 65535 }}{{ fail "with hostNetwork, the port after statusPort is needed too" }}{{ end }}
{{- $options = concat $options (list "--set" (printf "status.listen=:%d" $port)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "meshlet.name" . }}-cluster
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "cluster") | nindent 4 }}
spec:
  replicas: {{ $cluster.replicas | default 2 }}
  selector:
    matchLabels:
      {{- include "meshlet.selector" (list . "cluster") | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  strategy:
    {{- if .Values.purge.enabled }}
    type: Recreate  # One that still ran would write the entries again.
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # With hostNetwork, a surge may find no node.
    {{- end }}
  template:
    {{- include "meshlet.agentPod" (dict
          "root" .
          "component" "cluster"
          "account" (include "meshlet.clusterAccount" .)
          "options" $options
          "env" (list (dict "name" "POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))))
          "consulAddress" (dig "consul" "address" "" $cluster)
          "consulToken" (include "meshlet.clusterToken" . | fromYaml)
          "redis" true
          "port" $port
          "purge" (ternary (list "purge" "--routes") list .Values.purge.routes)
          "resources" $cluster.resources) | nindent 4 }}
      {{- include "meshlet.placement" (list . $cluster) | trim | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "meshlet.selector" (list . "cluster") | nindent 14 }}
{{- end }}
