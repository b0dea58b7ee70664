{{- if .Values.reapTokens.enabled }}
{{- $name := print (include "meshlet.name" .) "-reap-tokens" -}}
{{- $reap := .Values.reapTokens -}}
{{- $method := required "reapTokens.authMethod must name the auth method of mesh pods" $reap.authMethod -}}
{{- $_ := required "reapTokens.token.secretName must name a Secret with an acl:write token" $reap.token.secretName -}}
{{- if deepEqual $reap.token .Values.consul.token }}
{{- fail "reapTokens.token must not be consul.token: no node should hold acl:write" }}
{{- end }}
{{- if deepEqual $reap.token (include "meshlet.clusterToken" . | fromYaml) }}
{{- fail "reapTokens.token must not be cluster.consul.token: no agent should hold acl:write" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "reap-tokens") | nindent 4 }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "meshlet.labels" (list . "reap-tokens") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "meshlet.labels" (list . "reap-tokens") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "reap-tokens") | nindent 4 }}
spec:
  schedule: {{ quote $reap.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 600
      template:
        metadata:
          labels:
            {{- include "meshlet.podLabels" (list . "reap-tokens") | nindent 12 }}
          annotations:
            {{- include "meshlet.podAnnotations" . | nindent 12 }}
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $name }}
          automountServiceAccountToken: true
          enableServiceLinks: false
          securityContext:
            {{- toYaml .Values.podSecurityContext | nindent 12 }}
          {{- with .Values.imagePullSecrets }}
          imagePullSecrets:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "meshlet.network" . | nindent 10 }}
          {{- include "meshlet.placement" (list . $reap) | trim | nindent 10 }}
          containers:
            - name: reap-tokens
              args: [reap-tokens, --auth-method, {{ quote $method }}{{ if $reap.dryRun }}, --dry-run{{ end }}]
              {{- include "meshlet.container" (list . dict) | nindent 14 }}
              env:
                {{- include "meshlet.consulEnv" (list . $reap.consulAddress $reap.token) | nindent 16 }}
                {{- range $key, $value := pick (get (.Values.settings | default dict) "consul" | default dict) "namespaces" "destination_namespace" "namespace_mirroring" "partition" }}
                - {name: MESHLET_CONSUL_{{ upper $key }}, value: {{ quote $value }}}
                {{- end }}
              volumeMounts:
                - {name: consul, mountPath: /run/secrets/consul, readOnly: true}
          volumes:
            {{- $sources := include "meshlet.consulCredentials" (list . $reap.token) }}
            {{- include "meshlet.credentialsVolume" (list "consul" $sources) | nindent 12 }}
{{- end }}
