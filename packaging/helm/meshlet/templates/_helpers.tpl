{{/*
"helm upgrade --reuse-values" keeps the earlier chart's defaults, so a value that is newer than 0.1.0
may be absent. Each is therefore empty by default, or read with its default repeated.
*/}}

{{/* Short enough for the longest suffix, within a CronJob's 52 characters. */}}
{{- define "meshlet.name" -}}
{{- $name := ternary .Release.Name (printf "%s-meshlet" .Release.Name) (contains "meshlet" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "meshlet.selector" -}}
app.kubernetes.io/name: meshlet
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "meshlet.labels" -}}
{{ include "meshlet.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- with (first .).Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* A pod's metadata. None of ours may get a sidecar: the mesh depends on them. */}}
{{- define "meshlet.podLabels" -}}
{{- $values := (first .).Values -}}
{{- $own := ternary $values.podLabels nil (has (last .) (list "agent" "cluster")) -}}
{{ include "meshlet.selector" . }}
{{ toYaml (merge (dict) ($own | default dict) ($values.commonLabels | default dict) (dict "sidecar.istio.io/inject" "false")) }}
{{- end }}

{{/* Selects the agents of both roles. */}}
{{- define "meshlet.agentsSelector" -}}
matchLabels:
  app.kubernetes.io/name: meshlet
  app.kubernetes.io/instance: {{ .Release.Name | quote }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: In, values: [agent, cluster]}
{{- end }}

{{/* Where a pod may run; takes (list $ OWN). What OWN leaves empty is as for the DaemonSet. */}}
{{- define "meshlet.placement" -}}
{{- $values := (first .).Values -}}
{{- $own := last . | default dict -}}
{{- /* Tolerating everything would keep such a pod on a node that is drained or dead. */ -}}
{{- $named := list -}}
{{- range $values.tolerations }}{{ if .key }}{{ $named = append $named . }}{{ end }}{{ end -}}
{{- $inherited := dict "nodeSelector" $values.nodeSelector "affinity" $values.affinity "tolerations" $named -}}
{{- range $field, $value := $inherited }}
{{- with get $own $field | default $value }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "meshlet.podAnnotations" -}}
consul.hashicorp.com/connect-inject: "false"
{{- end }}

{{- define "meshlet.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "meshlet.name" .) -}}
{{- else -}}
{{- required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{/*
The cluster agents' account. Unless it is named, they share the nodes' wherever a new one would lack
what only the user can give it: its existence, its RBAC, or a binding rule in Consul.
*/}}
{{- define "meshlet.clusterAccount" -}}
{{- $cluster := .Values.cluster | default dict -}}
{{- $logsIn := and (dig "consul" "auth_method" "" (.Values.settings | default dict)) (not (dig "consul" "token" "secretName" "" $cluster)) -}}
{{- $new := and .Values.serviceAccount.create .Values.rbac.create (not $logsIn) -}}
{{- dig "serviceAccount" "name" "" $cluster | default (ternary (print (include "meshlet.name" .) "-cluster") (include "meshlet.serviceAccount" .) $new) -}}
{{- end }}

{{- define "meshlet.priorityClass" -}}
{{- .Values.priorityClassName | default (include "meshlet.name" .) -}}
{{- end }}

{{/* One setting as meshlet spells it; takes (list KEY VALUE). YAML reads a bare off as false. */}}
{{- define "meshlet.spell" -}}
{{- $value := last . -}}
{{- if kindIs "slice" $value -}}
{{- join "," $value -}}
{{- else if and (has (first .) (list "rollouts.mode" "sync.plain" "sync.plain_check")) (eq (toString $value) "false") -}}
off
{{- else if kindIs "float64" $value -}}
{{- int64 $value -}}
{{- else -}}
{{- $value -}}
{{- end -}}
{{- end }}

{{/* These give "true" or nothing, and the mode. */}}
{{- define "meshlet.routes" -}}
{{- if dig "routes" "enabled" true (.Values.settings | default dict) }}true{{ end -}}
{{- end }}

{{- define "meshlet.profiles" -}}
{{- if dig "profiles" "enabled" true (.Values.settings | default dict) }}true{{ end -}}
{{- end }}

{{- define "meshlet.rolloutsMode" -}}
{{- include "meshlet.spell" (list "rollouts.mode" (dig "rollouts" "mode" "guard" (.Values.settings | default dict))) -}}
{{- end }}

{{- define "meshlet.writesIstio" -}}
{{- if has (include "meshlet.rolloutsMode" .) (list "guard" "drive") }}true{{ end -}}
{{- end }}

{{- define "meshlet.imports" -}}
{{- if dig "import" "enabled" false (.Values.settings | default dict) }}true{{ end -}}
{{- end }}

{{/* Wherever there are leases, one agent at least looks after the ConsulNames. */}}
{{- define "meshlet.clusterJobs" -}}
{{- if or .Values.redis.url (include "meshlet.builtinRedis" .) }}true{{ end -}}
{{- end }}

{{/* Whether the cluster-wide jobs run in a Deployment, and not on the nodes. */}}
{{- define "meshlet.split" -}}
{{- if dig "enabled" true (.Values.cluster | default dict) }}{{ include "meshlet.clusterJobs" . }}{{ end -}}
{{- end }}

{{/* Whether the nodes' account has none of the cluster agents' rights. */}}
{{- define "meshlet.accountsApart" -}}
{{- if and (include "meshlet.split" .) (ne (include "meshlet.clusterAccount" .) (include "meshlet.serviceAccount" .)) }}true{{ end -}}
{{- end }}

{{- define "meshlet.nodesNeedRedis" -}}
{{- if or (include "meshlet.writesIstio" .) (not (include "meshlet.split" .)) }}true{{ end -}}
{{- end }}

{{- define "meshlet.builtinRedis" -}}
{{- $leased := or (include "meshlet.routes" .) (include "meshlet.profiles" .) (include "meshlet.imports" .) (include "meshlet.writesIstio" .) -}}
{{- if and $leased (not .Values.redis.url) }}true{{ end -}}
{{- end }}

{{/* The Secret with Redis's password, or nothing. */}}
{{- define "meshlet.redisSecret" -}}
{{- if .Values.redis.existingSecret -}}
{{- .Values.redis.existingSecret -}}
{{- else if include "meshlet.builtinRedis" . -}}
{{- include "meshlet.name" . }}-redis
{{- end -}}
{{- end }}

{{- define "meshlet.conf" -}}
{{- $settings := deepCopy (.Values.settings | default dict) -}}
{{- $redis := get $settings "redis" | default dict -}}
{{- if include "meshlet.builtinRedis" . -}}
{{- $_ := set $redis "url" (printf "redis://%s-redis.%s.svc:6379" (include "meshlet.name" .) .Release.Namespace) -}}
{{- else if .Values.redis.url -}}
{{- $_ := set $redis "url" .Values.redis.url -}}
{{- end -}}
{{- with .Values.redis.sentinels -}}
{{- $_ := required "redis.sentinels needs redis.url, as redis://MASTER-NAME" $.Values.redis.url -}}
{{- if hasPrefix "unix:" $.Values.redis.url }}{{ fail "redis.sentinels needs redis.url, as redis://MASTER-NAME" }}{{ end -}}
{{- $_ := set $redis "sentinels" . -}}
{{- end -}}
{{- if include "meshlet.redisSecret" . -}}
{{- $_ := set $redis "password_file" "/run/secrets/redis/password" -}}
{{- end -}}
{{- if .Values.redis.tls.ca.secretName -}}
{{- $_ := set $redis "ca_file" "/run/secrets/redis/ca.crt" -}}
{{- end -}}
{{- if .Values.redis.tls.clientSecretName -}}
{{- $_ := set $redis "cert_file" "/run/secrets/redis/tls.crt" -}}
{{- $_ := set $redis "key_file" "/run/secrets/redis/tls.key" -}}
{{- end -}}
{{- range $key, $path := get $settings "kubernetes" | default dict -}}
{{- $mounts := ternary (list "/etc/meshlet/conf.d") list (not (empty $.Values.confHostPath)) -}}
{{- range $.Values.extraVolumeMounts }}{{ $mounts = append $mounts (clean .mountPath) }}{{ end -}}
{{- $files := ternary (compact (splitList ":" (toString $path))) (list (toString $path)) (eq $key "kubeconfig") -}}
{{- $found := or (not $files) (and (ne $key "kubeconfig") (regexMatch "^(/var)?/run/secrets/kubernetes.io/serviceaccount$" (clean (first $files)))) -}}
{{- range $file := $files }}{{ range $mounts }}{{ $found = or $found (hasPrefix (print . "/") (print (clean $file) "/")) }}{{ end }}{{ end -}}
{{- if not $found -}}
{{- fail (printf "settings.kubernetes.%s names a path that the pods lack; mount it with extraVolumeMounts" $key) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $settings "redis" $redis -}}
{{- $_ := set $settings "status" (dict "listen" (printf ":%d" (int .Values.statusPort))) -}}
{{- range $section, $keys := $settings }}
{{- if $keys }}
[{{ $section }}]
{{- range $key, $value := $keys }}
{{- $text := include "meshlet.spell" (list (printf "%s.%s" $section $key) $value) }}
{{- $quote := ternary (ternary "'" "\"" (contains "\"" $text)) "" (regexMatch "[#;]" $text) }}
{{- if and $quote (contains $quote $text) }}
{{- fail (printf "settings.%s.%s has # or ; and both kinds of quote, which a settings file cannot hold" $section $key) }}
{{- end }}
{{ $key }} = {{ $quote }}{{ $text }}{{ $quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "meshlet.network" -}}
hostNetwork: {{ .Values.hostNetwork | default false }}
dnsPolicy: ClusterFirst{{ if .Values.hostNetwork }}WithHostNet{{ end }}
{{- end }}

{{- define "meshlet.lockedDown" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* An image in the registry that is set for all, which replaces its own; takes (list $ IMAGE). */}}
{{- define "meshlet.image" -}}
{{- $values := (first .).Values -}}
{{- $image := last . -}}
{{- with $values.image.registry | default (get ($values.global | default dict) "imageRegistry") -}}
{{- $image = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $image "") -}}
{{- end -}}
{{- quote $image -}}
{{- end }}

{{/* What every container of our image has; takes (list $ RESOURCES), where none means the DaemonSet's. */}}
{{- define "meshlet.container" -}}
{{- $root := first . -}}
{{- $image := $root.Values.image -}}
{{- $version := ternary (printf "@%s" $image.digest) (printf ":%s" ($image.tag | default $root.Chart.AppVersion)) (ne $image.digest "") -}}
image: {{ include "meshlet.image" (list $root (print $image.repository $version)) }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "meshlet.lockedDown" . }}
resources:
  {{- toYaml (last . | default $root.Values.resources) | nindent 2 }}
{{- end }}

{{/*
The way to Consul; takes (list $ ADDRESS TOKEN). Consul's own variables rank below every file, so a
node's conf.d can still override them. meshlet adds the brackets to an IPv6 $(HOST_IP).
*/}}
{{- define "meshlet.consulEnv" -}}
{{- $consul := (first .).Values.consul -}}
{{- $tls := $consul.tls -}}
{{- if and (not $tls.enabled) (or $tls.serverName $tls.ca.secretName $tls.clientSecretName) -}}
{{- fail "consul.tls has a server name or a Secret, but consul.tls.enabled is false" -}}
{{- end -}}
{{- $port := $consul.port | default (ternary 8501 8500 $tls.enabled) | int -}}
{{- $onNode := printf "%s://$(HOST_IP):%d" (ternary "https" "http" $tls.enabled) $port -}}
{{- $address := index . 1 | default $consul.address | default $onNode -}}
{{- /* With no port, the end of an IPv6 address would be taken for one. */ -}}
{{- if regexMatch "^(https?://)?\\$\\(HOST_IP\\)(/|$)" $address -}}
{{- $address = replace "$(HOST_IP)" "[$(HOST_IP)]" $address -}}
{{- end -}}
{{- if and $tls.enabled (not (hasPrefix "https://" $address)) -}}
{{- fail (printf "consul.tls.enabled is true, but the address %s does not start with https://" $address) -}}
{{- end -}}
- name: NODE_NAME
  valueFrom:
    fieldRef: {fieldPath: spec.nodeName}
- name: HOST_IP
  valueFrom:
    fieldRef: {fieldPath: status.hostIP}
- name: CONSUL_HTTP_ADDR
  value: {{ $address | quote }}
{{- if (last .).secretName }}
- name: CONSUL_HTTP_TOKEN_FILE
  value: /run/secrets/consul/token
{{- end }}
{{- with $tls.serverName }}
- name: CONSUL_TLS_SERVER_NAME
  value: {{ quote . }}
{{- end }}
{{- if $tls.ca.secretName }}
- name: CONSUL_CACERT
  value: /run/secrets/consul/ca.crt
{{- end }}
{{- if $tls.clientSecretName }}
- name: CONSUL_CLIENT_CERT
  value: /run/secrets/consul/tls.crt
- name: CONSUL_CLIENT_KEY
  value: /run/secrets/consul/tls.key
{{- end }}
{{- end }}

{{/*
The sources of a projected volume with one server's credentials, or nothing. It takes a dict: `tls`;
`secretName`, `key` and `path`, for the token or password; and `optional`.
*/}}
{{- define "meshlet.credentials" -}}
{{- if .secretName }}
- secret:
    name: {{ quote .secretName }}
    optional: {{ .optional }}
    items: [{key: {{ quote .key }}, path: {{ .path }}}]
{{- end }}
{{- if .tls.ca.secretName }}
- secret:
    name: {{ quote .tls.ca.secretName }}
    optional: {{ .optional }}
    items: [{key: {{ quote .tls.ca.key }}, path: ca.crt}]
{{- end }}
{{- if .tls.clientSecretName }}
- secret:
    name: {{ quote .tls.clientSecretName }}
    optional: {{ .optional }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- end }}

{{/* The cluster agents' token, as YAML: their own, or else the nodes'. */}}
{{- define "meshlet.clusterToken" -}}
{{- $own := dig "consul" "token" dict (.Values.cluster | default dict) -}}
{{- toYaml (ternary (dict "secretName" $own.secretName "key" ($own.key | default "token")) .Values.consul.token (not (empty $own.secretName))) -}}
{{- end }}

{{/* Takes (list $ TOKEN). */}}
{{- define "meshlet.consulCredentials" -}}
{{- $token := last . -}}
{{- include "meshlet.credentials" (dict "tls" (first .).Values.consul.tls "secretName" $token.secretName "key" $token.key "path" "token" "optional" false) | trim -}}
{{- end }}

{{/* Optional, so that a missing Secret does not keep the services job from starting. */}}
{{- define "meshlet.redisCredentials" -}}
{{- include "meshlet.credentials" (dict "tls" .Values.redis.tls "secretName" (include "meshlet.redisSecret" .) "key" .Values.redis.existingSecretKey "path" "password" "optional" true) | trim -}}
{{- end }}

{{/* Takes (list NAME SOURCES). */}}
{{- define "meshlet.credentialsVolume" -}}
- name: {{ first . }}
  projected:
    defaultMode: 288  # 0440
    sources:
      {{- last . | nindent 6 }}
{{- end }}
