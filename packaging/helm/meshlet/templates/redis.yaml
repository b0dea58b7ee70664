{{- if include "meshlet.builtinRedis" . }}
{{- $name := print (include "meshlet.name" .) "-redis" -}}
{{- $builtin := .Values.redis.builtin -}}
{{- $key := .Values.redis.existingSecretKey -}}
{{- if not .Values.redis.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name | dig "data" $key "" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "redis") | nindent 4 }}
data:
  {{ quote $key }}: {{ $kept | default (randAlphaNum 32 | b64enc) | quote }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "redis") | nindent 4 }}
  annotations:
    consul.hashicorp.com/service-sync: "false"
spec:
  selector:
    {{- include "meshlet.selector" (list . "redis") | nindent 4 }}
  ports:
    - {name: tcp-redis, port: 6379, targetPort: redis}
---
# It stores nothing: leases are simply taken again after a restart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "redis") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # Two servers would grant each lease twice.
  selector:
    matchLabels:
      {{- include "meshlet.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "meshlet.podLabels" (list . "redis") | nindent 8 }}
      annotations:
        {{- include "meshlet.podAnnotations" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ include "meshlet.priorityClass" . }}
      securityContext:
        {{- toYaml $builtin.podSecurityContext | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" }}
      {{- with index $builtin $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: redis
          image: {{ include "meshlet.image" (list . $builtin.image) }}
          # The command line shows only the password's hash, and the password allows only leases.
          command:
            - sh
            - -ec
            - |
              read -r password </run/secrets/redis/password || [ -n "$password" ]
              hash=$(printf %s "$password" | sha256sum | cut -c1-64)
              exec redis-server --save '' --maxmemory 192mb --user default on "#$hash" '~*' '&*' \
                +ping +eval +get +set +del +pexpire +pttl +publish +subscribe +scan
          {{- include "meshlet.lockedDown" . | nindent 10 }}
          resources:
            {{- toYaml $builtin.resources | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          volumeMounts:
            - {name: password, mountPath: /run/secrets/redis, readOnly: true}
      volumes:
        - name: password
          secret:
            secretName: {{ include "meshlet.redisSecret" . | quote }}
            defaultMode: 288  # 0440
            items: [{key: {{ quote $key }}, path: password}]
{{- if $builtin.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "meshlet.labels" (list . "redis") | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "meshlet.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- if include "meshlet.nodesNeedRedis" . }}
        - podSelector:
            matchLabels:
              {{- include "meshlet.selector" (list . "agent") | nindent 14 }}
        {{- end }}
        {{- if include "meshlet.split" . }}
        - podSelector:
            matchLabels:
              {{- include "meshlet.selector" (list . "cluster") | nindent 14 }}
        {{- end }}
        {{- if and .Values.hostNetwork (not $builtin.nodeCIDRs) }}
        {{- fail "with hostNetwork, Redis's NetworkPolicy knows the agents only by address: set redis.builtin.nodeCIDRs, or redis.builtin.networkPolicy=false" }}
        {{- end }}
        {{- range $builtin.nodeCIDRs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      ports:
        - port: 6379
{{- end }}
{{- end }}
