# No image is published: build packaging/image/Containerfile and push it to your registry.
image:
  registry: ""  # If set, here or as global.imageRegistry, it replaces that of every image.
  repository: meshlet
  tag: ""  # Empty: the chart's appVersion.
  digest: ""  # If set, it is used in place of the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""  # The name of the DaemonSet, with which all others start.
commonLabels: {}  # For every object and pod.

# meshlet.conf, by section; docs/settings.md lists the keys. The RBAC rules follow from
# which jobs it turns on, and from sync.yield_to_lease. For example:
#   settings:
#     sync: {deny_namespaces: [kube-system]}
#     rollouts: {mode: observe}
settings: {}

# A folder on each node, whose *.conf files override `settings` and NodeProfiles there. The
# baseline and restricted Pod Security levels forbid this.
confHostPath: ""

consul:
  # The Consul agent is at the node's own IP address, on this port. 0: 8500, or 8501 with TLS.
  port: 0
  # Another address. It may use $(HOST_IP) and $(NODE_NAME).
  address: ""
  # A Secret with an ACL token. To log in instead, set settings.consul.auth_method.
  token:
    secretName: ""
    key: token
  tls:
    enabled: false
    serverName: ""  # Such as client.dc1.consul. Empty: the address's host.
    ca:  # Empty: the public CAs in the image.
      secretName: ""
      key: ca.crt
    clientSecretName: ""  # A kubernetes.io/tls Secret.

# The cluster-wide jobs run in a Deployment, so that the nodes need none of their rights.
cluster:
  enabled: true  # false: every node runs every job.
  replicas: 2
  serviceAccount:
    # Empty: a new account. They share the nodes' instead if serviceAccount.create or rbac.create is
    # false, or if they log in by settings.consul.auth_method; name one once it has its rights.
    name: ""
    annotations: {}
  consul:
    address: ""  # Empty: as for the nodes.
    token:  # Empty: the nodes' token or auth method.
      secretName: ""
      key: token
  # Each of these, if empty, is as for the DaemonSet, but for tolerations that name no key.
  resources: {}
  nodeSelector: {}
  affinity: {}
  tolerations: []

redis:
  # Your own Redis, without its password. Empty: the chart runs one, if a job needs leases.
  url: ""
  sentinels: []  # Each as HOST:PORT. The URL's host is then the master's name.
  # A Secret with the password, of your Redis or of the chart's. Without one the chart makes up a
  # password for its own and keeps it over upgrades, which `helm template` cannot do.
  existingSecret: ""
  existingSecretKey: password
  tls:  # For a rediss:// URL.
    ca:
      secretName: ""
      key: ca.crt
    clientSecretName: ""
  builtin:
    image: redis:7.2-alpine
    networkPolicy: true  # Admit only the agents.
    nodeCIDRs: []  # With hostNetwork, the addresses that they come from.
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {memory: 256Mi}
    podSecurityContext:
      runAsNonRoot: true
      runAsUser: 999
      runAsGroup: 999
      fsGroup: 999
      seccompProfile: {type: RuntimeDefault}
    nodeSelector:
      kubernetes.io/os: linux
    tolerations: []

rbac:
  create: true
  # The namespaces in which Istio's objects may be written. Empty: all.
  istioNamespaces: []
  # From Kubernetes 1.30, an admission policy holds each node's agent to that node's own objects.
  confine: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

# Lets the agents set the pod condition meshlet.io/registered. Where MutatingAdmissionPolicy is served,
# new pods get that gate in namespaces labelled meshlet.io/readiness-gate=enabled.
readinessGate:
  enabled: true
  # Also where rbac.confine is not in force. Any node could then change any pod's IP and labels.
  unconfined: false

# The limit has to cover parsing the largest object that meshlet accepts, on a node that also holds
# every lease; docs/performance.md has both figures. A CPU limit would only delay lease renewals.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}

# An upgrade replaces this many agents at a time, and goes on once they have been ready this long.
maxUnavailable: 10%
minReadySeconds: 10
updateStrategy: {}  # The DaemonSet's, such as {type: OnDelete}. It may not surge.

# For a Consul agent on loopback. The cluster agents then take the port after statusPort. The
# baseline and restricted Pod Security levels forbid this.
hostNetwork: false

# Run it on exactly the nodes that have a Consul agent.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
# Empty: the chart makes a class that ranks above ordinary workloads.
priorityClassName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# These go to the agents of both roles.
podLabels: {}
podAnnotations: {}
initContainers: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

statusPort: 9464  # /healthz, /readyz and /metrics

# These three need the Prometheus Operator's CRDs. Choose one of the monitors.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
  relabelings: []
  metricRelabelings: []
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  # Where your people can read docs/runbook.md. Each alert links to its section there.
  runbookUrl: ""
  labels: {}
# A ConfigMap with files/dashboard.json, for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {}  # Empty: grafana_dashboard=1.

# Sends the agents' single reads and writes, such as an abort's, to another queue of the API server
# than their lists. Needs Kubernetes 1.29.
flowSchema:
  enabled: false
  priorityLevel: workload-high

# Deletes the Consul ACL tokens of mesh pods that are gone.
reapTokens:
  enabled: false
  schedule: "*/15 * * * *"
  authMethod: ""  # The one that mesh pods log in to. No other cluster may use it.
  dryRun: false
  consulAddress: ""  # Empty: as for the agents.
  token:  # It needs acl:write, so it must not be the agents' token.
    secretName: ""
    key: token
  # As under `cluster`.
  nodeSelector: {}
  affinity: {}
  tolerations: []

# A step of uninstalling (docs/install.md): each node removes what meshlet has put in Consul, and
# its agent then writes nothing.
purge:
  enabled: false
  mesh: false  # Mesh pods and their proxies too, which cuts their traffic.
  routes: false  # The config entries of HTTPRoutes and canaries too.
