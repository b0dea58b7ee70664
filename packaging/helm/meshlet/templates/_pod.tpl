{{/*
The pod template of an agent, in either role, but for where it may run. It takes a dict:

  root                        $
  component, account, port    its label, service account and status port
  options, env                added to its command line and environment
  consulAddress, consulToken  "" is the address that the values give
  redis                       whether it gets Redis's credentials
  purge                       its command line for purging, or an empty list
  resources                   empty for the DaemonSet's
*/}}
{{- define "meshlet.agentPod" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $purging := $values.purge.enabled -}}
{{- $consulPort := $values.consul.port | default (ternary 8501 8500 $values.consul.tls.enabled) -}}
{{- if and $values.hostNetwork (or (eq (int .port) (int $consulPort)) (regexMatch (printf ":%d(/|$)" (int .port)) $values.consul.address)) -}}
{{- fail (printf "with hostNetwork, statusPort gives an agent the port %d, which is Consul's" (int .port)) -}}
{{- end -}}
{{- $_ := set . "consulSources" (include "meshlet.consulCredentials" (list $root .consulToken)) -}}
{{- $_ := set . "redisSources" (and .redis (include "meshlet.redisCredentials" $root)) -}}
metadata:
  labels:
    {{- include "meshlet.podLabels" (list $root .component) | nindent 4 }}
  annotations:
    meshlet.io/settings-checksum: {{ include "meshlet.conf" $root | trim | sha256sum | quote }}
    {{- include "meshlet.podAnnotations" $root | nindent 4 }}
    {{- with $values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ quote .account }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  {{- include "meshlet.network" $root | nindent 2 }}
  priorityClassName: {{ include "meshlet.priorityClass" $root | quote }}
  terminationGracePeriodSeconds: 10
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- with $values.imagePullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if or $values.initContainers (and $purging .purge) }}
  initContainers:
    {{- with $values.initContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- if and $purging .purge }}
    - name: purge
      args: {{ concat .purge .options | toJson }}
      {{- include "meshlet.agentContainer" . | nindent 6 }}
    {{- end }}
  {{- end }}
  containers:
    - name: meshlet
      args: {{ concat (list "run") .options (ternary (list "--set" "sync.dry_run=true") list $purging) | toJson }}
      {{- include "meshlet.agentContainer" . | nindent 6 }}
      ports:
        - {name: status, containerPort: {{ .port }}}
      livenessProbe:
        httpGet: {path: /healthz, port: status}
        periodSeconds: 10
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: {{ ternary "/healthz" "/readyz" $purging }}, port: status}
        periodSeconds: 5
        timeoutSeconds: 5
  volumes:
    - name: settings
      configMap: {name: {{ include "meshlet.name" $root }}}
    - name: socket
      emptyDir: {medium: Memory, sizeLimit: 1Mi}
    {{- with $values.confHostPath }}
    - name: node-settings
      hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
    {{- end }}
    {{- with .consulSources }}
    {{- include "meshlet.credentialsVolume" (list "consul" .) | nindent 4 }}
    {{- end }}
    {{- with .redisSources }}
    {{- include "meshlet.credentialsVolume" (list "redis" .) | nindent 4 }}
    {{- end }}
    {{- with $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "meshlet.agentContainer" -}}
{{- $values := .root.Values -}}
{{ include "meshlet.container" (list .root .resources) }}
env:
  {{- include "meshlet.consulEnv" (list .root .consulAddress .consulToken) | nindent 2 }}
  {{- with concat .env ($values.extraEnv | default list) }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
volumeMounts:
  - {name: settings, mountPath: /etc/meshlet, readOnly: true}
  - {name: socket, mountPath: /run/meshlet}
  {{- if $values.confHostPath }}
  - {name: node-settings, mountPath: /etc/meshlet/conf.d, readOnly: true}
  {{- end }}
  {{- if .consulSources }}
  - {name: consul, mountPath: /run/secrets/consul, readOnly: true}
  {{- end }}
  {{- if .redisSources }}
  - {name: redis, mountPath: /run/secrets/redis, readOnly: true}
  {{- end }}
  {{- with $values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
