{{- $flow := .Values.flowSchema | default dict }}
{{- if $flow.enabled }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "meshlet.name" . }}
  labels:
    {{- include "meshlet.labels" (list . "agent") | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ $flow.priorityLevel | default "workload-high" | quote }}}
  matchingPrecedence: 1000  # Before service-accounts, which keeps the lists and watches.
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        {{- range uniq (list (include "meshlet.serviceAccount" .) (include "meshlet.clusterAccount" .)) }}
        - kind: ServiceAccount
          serviceAccount: {name: {{ . }}, namespace: {{ quote $.Release.Namespace }}}
        {{- end }}
      resourceRules:
        - apiGroups: [argoproj.io, networking.istio.io, gateway.networking.k8s.io, meshlet.io]
          resources: ["*"]
          verbs: [get, create, update, patch]
          namespaces: ["*"]
        - apiGroups: [apps]  # A Rollout's own, read before some writes.
          resources: [replicasets]
          verbs: [list]
          namespaces: ["*"]
        - apiGroups: [""]
          resources: [pods, pods/status, services]
          verbs: [get, patch]
          namespaces: ["*"]
{{- end }}
