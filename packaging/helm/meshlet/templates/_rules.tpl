{{/* The RBAC rules of each role. An agent that has both roles gets both. */}}
{{- define "meshlet.nodeRules" -}}
# The services job, and problems as Events.
- apiGroups: [""]
  resources: [namespaces, pods, services]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [get, create]
# Its NodeReport.
- apiGroups: [meshlet.io]
  resources: [nodereports]
  verbs: [get, list, watch, create, update]
{{- if not (include "meshlet.split" .) }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
{{- end }}
# Claiming Consul names.
- apiGroups: [meshlet.io]
  resources: [consulnames]
  verbs: [get, list, create]
- apiGroups: [meshlet.io]
  resources: [consulnames/status]
  verbs: [patch]
{{- if dig "sync" "yield_to_lease" "consul-controller-lock" (.Values.settings | default dict) }}
# Yielding to consul-k8s.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch]
{{- end }}
{{- if ne (include "meshlet.rolloutsMode" .) "off" }}
# The rollouts job.
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch]
- apiGroups: [meshlet.io]
  resources: [trafficintents]
  verbs: [get, list, watch]
{{- if include "meshlet.writesIstio" . }}
- apiGroups: [meshlet.io]
  resources: [trafficintents/status]
  verbs: [patch]
{{- end }}
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list, watch]
- apiGroups: [networking.istio.io]
  resources: [destinationrules, virtualservices]
  verbs: [get, list, watch]
{{- end }}
{{- if include "meshlet.profiles" . }}
# Applying profiles.
- apiGroups: [meshlet.io]
  resources: [nodesummaries]
  verbs: [list, watch]
- apiGroups: [meshlet.io]
  resources: [nodesummaries/status]
  verbs: [patch]
- apiGroups: [meshlet.io]
  resources: [nodeconfigurations]
  verbs: [list, watch, create, patch, delete]
{{- end }}
{{- end }}

{{- define "meshlet.clusterRules" -}}
# What every cluster-wide job reads, and problems as Events.
- apiGroups: [""]
  resources: [namespaces, services]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [get, create]
{{- if include "meshlet.split" . }}
# Its NodeReport, and removing those of cluster agents that are gone.
- apiGroups: [meshlet.io]
  resources: [nodereports]
  verbs: [get, list, watch, create, update, delete]
{{- end }}
# Claiming Consul names, and sweeping them.
- apiGroups: [meshlet.io]
  resources: [consulnames]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [meshlet.io]
  resources: [consulnames/status]
  verbs: [patch]
{{- if include "meshlet.routes" . }}
# The routes job.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways, httproutes]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses, referencegrants, referencepolicies]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses/status, gateways/status, httproutes/status]
  verbs: [patch]
{{- end }}
{{- if include "meshlet.profiles" . }}
# Planning profiles.
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [meshlet.io]
  resources: [nodeprofiles]
  verbs: [list, watch, patch]
- apiGroups: [meshlet.io]
  resources: [nodeprofiles/status]
  verbs: [patch]
- apiGroups: [meshlet.io]
  resources: [nodesummaries]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [meshlet.io]
  resources: [nodeconfigurations]
  verbs: [list, watch, delete]
{{- end }}
{{- if include "meshlet.imports" . }}
# The import job.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch, create, update, delete]
{{- end }}
{{- end }}

{{/* The start of a ClusterRole; takes (list $ COMPONENT NAME). */}}
{{- define "meshlet.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ last . }}
  labels:
    {{- include "meshlet.labels" (initial .) | nindent 4 }}
{{- end }}

{{/* Gives a component a ClusterRole; takes (list $ COMPONENT ROLE NAMESPACE), where "" is everywhere. */}}
{{- define "meshlet.binding" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not (last .) }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ index . 2 }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "meshlet.labels" (slice . 0 2) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ index . 2 }}}
subjects:
  - kind: ServiceAccount
    name: {{ include (ternary "meshlet.clusterAccount" "meshlet.serviceAccount" (eq (index . 1) "cluster")) $root | quote }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}
