{{- /* The right to pods/status is here, so that rendering rbac.yaml alone never grants it unconfined. */}}
{{- $name := include "meshlet.name" . }}
{{- $gate := .Values.readinessGate | default dict }}
{{- $confined := and .Values.rbac.create (dig "confine" true .Values.rbac) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $gated := and (dig "enabled" true $gate) .Values.rbac.create (or $confined $gate.unconfined) }}
{{- $prefix := printf "system:serviceaccount:%s:" .Release.Namespace }}
{{- $nodeUser := print $prefix (include "meshlet.serviceAccount" .) }}
{{- $clusterUser := ternary "" (print $prefix (include "meshlet.clusterAccount" .)) (empty (include "meshlet.split" .)) }}
{{- $profiles := and (include "meshlet.profiles" .) (include "meshlet.accountsApart" .) }}

{{- define "meshlet.policyMetadata" -}}
metadata:
  name: {{ last . }}
  labels:
    {{- include "meshlet.labels" (list (first .) "agent") | nindent 4 }}
{{- end }}

{{- if $confined }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "meshlet.policyMetadata" (list . (print $name "-own-node")) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
      {{- if $profiles }}
      - apiGroups: [meshlet.io]
        apiVersions: ["*"]
        resources: [nodeconfigurations, nodesummaries/status]
        operations: [CREATE, UPDATE, DELETE]
      {{- end }}
  matchConditions:
    - name: by-a-node-agent
      expression: request.userInfo.username == {{ quote $nodeUser }}
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([""])[0]
    - name: target
      expression: 'request.operation == "CREATE" ? dyn(object) : dyn(oldObject)'
    - name: owner
      expression: >-
        request.resource.resource in ["pods", "nodesummaries"]
        ? variables.target.spec.?nodeName.orValue("") : variables.target.metadata.name
    - {name: now, expression: dyn(object)}
    - {name: was, expression: dyn(oldObject)}
  validations:
    - expression: variables.node != "" && variables.owner == variables.node
      reason: Forbidden
      message: meshlet may write only for the node that its token names, as the token of a pod does
    # Field by field, so that a field which Kubernetes adds later is covered too.
    - expression: >-
        request.resource.resource != "pods" ||
        ["metadata", "status"].all(part, [[variables.now[part], variables.was[part]],
                                          [variables.was[part], variables.now[part]]].all(pair,
          pair[0].all(field, field in ["managedFields", "conditions"] ||
                             field in pair[1] && pair[0][field] == pair[1][field]))) &&
        variables.now.status.?conditions.orValue([]).filter(c, c.type != "meshlet.io/registered") ==
        variables.was.status.?conditions.orValue([]).filter(c, c.type != "meshlet.io/registered")
      reason: Forbidden
      message: meshlet may change nothing of a pod but its condition meshlet.io/registered
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "meshlet.policyMetadata" (list . (print $name "-own-node")) }}
spec:
  policyName: {{ $name }}-own-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "meshlet.policyMetadata" (list . (print $name "-own-report")) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [meshlet.io], apiVersions: ["*"], resources: [nodereports], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username in {{ compact (list $nodeUser $clusterUser) | toJson }}
  variables:
    # A node's agent reports under the node's name, and a cluster agent under its pod's.
    - name: names
      expression: >-
        [[{{ quote $nodeUser }}, "node"], [{{ quote $clusterUser }}, "pod"]]
        .filter(each, each[0] == request.userInfo.username)
        .map(each, request.userInfo.?extra[?("authentication.kubernetes.io/" + each[1] + "-name")].orValue([""])[0])
  validations:
    - expression: >-
        request.operation == "DELETE"
        ? oldObject.metadata.?labels[?"meshlet.io/role"].orValue("") == "cluster"
        : object.metadata.name in variables.names
      reason: Forbidden
      message: meshlet may write only its own NodeReport, and remove only those of cluster agents
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "meshlet.policyMetadata" (list . (print $name "-own-report")) }}
spec:
  policyName: {{ $name }}-own-report
  validationActions: [Deny]
{{- end }}

{{- if $gated }}
---
{{ include "meshlet.role" (list . "agent" (print $name "-readiness-gate")) }}
rules:
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
{{ include "meshlet.binding" (list . "agent" (print $name "-readiness-gate") "") }}

{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $api = . }}{{ end }}
{{- end }}
{{- /* A dry run opens no gate, so no new pod would become ready. */}}
{{- if and $api (not .Values.purge.enabled) (not (dig "sync" "dry_run" false (.Values.settings | default dict))) }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
{{ include "meshlet.policyMetadata" (list . (print $name "-readiness-gate")) }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchLabels: {meshlet.io/readiness-gate: enabled}
    objectSelector:  # Our own pods must not wait for us.
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [meshlet]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: lacks-the-gate
      expression: '!object.spec.?readinessGates.orValue([]).exists(g, g.conditionType == "meshlet.io/registered")'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.spec.readinessGates)
          ? [JSONPatch{op: "add", path: "/spec/readinessGates/-", value: {"conditionType": "meshlet.io/registered"}}]
          : [JSONPatch{op: "add", path: "/spec/readinessGates", value: [{"conditionType": "meshlet.io/registered"}]}]
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
{{ include "meshlet.policyMetadata" (list . (print $name "-readiness-gate")) }}
spec:
  policyName: {{ $name }}-readiness-gate
{{- end }}
{{- end }}
