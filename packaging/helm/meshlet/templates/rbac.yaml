{{- $name := include "meshlet.name" . -}}
{{- $split := include "meshlet.split" . -}}

{{/* Takes (list $ COMPONENT NAME ANNOTATIONS). */}}
{{- define "meshlet.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ index . 2 | quote }}
  namespace: {{ quote (first .).Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (slice . 0 2) | nindent 4 }}
  {{- with last . }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- if .Values.serviceAccount.create }}
{{ include "meshlet.account" (list . "agent" (include "meshlet.serviceAccount" .) .Values.serviceAccount.annotations) }}
{{- if include "meshlet.accountsApart" . }}
---
{{ include "meshlet.account" (list . "cluster" (include "meshlet.clusterAccount" .) (dig "serviceAccount" "annotations" dict (.Values.cluster | default dict))) }}
{{- end }}
{{- end }}
{{- if .Values.rbac.create }}
---
{{ include "meshlet.role" (list . "agent" $name) }}
rules:
  {{- include "meshlet.nodeRules" . | nindent 2 }}
  {{- if and (not $split) (include "meshlet.clusterJobs" .) }}
  {{- include "meshlet.clusterRules" . | nindent 2 }}
  {{- end }}
---
{{ include "meshlet.binding" (list . "agent" $name "") }}
{{- if $split }}
---
{{ include "meshlet.role" (list . "cluster" (print $name "-cluster")) }}
rules:
  {{- include "meshlet.clusterRules" . | nindent 2 }}
---
{{ include "meshlet.binding" (list . "cluster" (print $name "-cluster") "") }}
---
{{ include "meshlet.role" (list . "cluster" (print $name "-cluster-peers")) }}
rules:
  - apiGroups: [""]  # To see whether a cluster agent that left a NodeReport is gone.
    resources: [pods]
    verbs: [get]
---
{{ include "meshlet.binding" (list . "cluster" (print $name "-cluster-peers") .Release.Namespace) }}
{{- end }}
---
# For the people who run the commands that ask the whole cluster. The chart binds it to nobody.
{{ include "meshlet.role" (list . "unbound" (print $name "-doctor")) }}
rules:
  {{- range $group, $resources := dict
        "" "namespaces, nodes, pods, services"
        "argoproj.io" "rollouts"
        "discovery.k8s.io" "endpointslices"
        "gateway.networking.k8s.io" "httproutes"
        "meshlet.io" "'*'" }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ $resources }}]
    verbs: [get, list]
  {{- end }}
{{- if include "meshlet.writesIstio" . }}
---
# For the account of Argo's controller, in which the plugin runs. The chart binds it to nobody.
{{ include "meshlet.role" (list . "unbound" (print $name "-argo-plugin")) }}
rules:
  - apiGroups: [meshlet.io]
    resources: [trafficintents]
    verbs: [get, list, watch, create, patch]
---
{{ include "meshlet.role" (list . "agent" (print $name "-istio")) }}
rules:
  - apiGroups: [networking.istio.io]
    resources: [destinationrules, virtualservices]
    verbs: [update]
{{- range .Values.rbac.istioNamespaces | default (list "") }}
---
{{ include "meshlet.binding" (list $ "agent" (print $name "-istio") .) }}
{{- end }}
{{- end }}
{{- end }}
