{{- $name := include "meshlet.name" . }}
{{- $confined := and .Values.rbac.create (dig "confine" true .Values.rbac) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "meshlet.serviceAccount" . }}"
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
{{- end }}
