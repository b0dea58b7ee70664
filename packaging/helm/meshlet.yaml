# Rendered from the chart by packaging/generate; docs/install.md says how to apply it. It needs the
# namespace meshlet, a Secret meshlet-redis with the key `password`, and an image of your own.
---
# Source: meshlet/crds/consulnames.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: consulnames.meshlet.io
spec:
  group: meshlet.io
  scope: Cluster
  names:
    kind: ConsulName
    plural: consulnames
    singular: consulname
    categories: [meshlet]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Namespace, type: string, jsonPath: ".spec.holders[0].namespace"}
        - {name: Kind, type: string, jsonPath: ".spec.holders[0].kind", priority: 1}
        - {name: Through, type: string, jsonPath: ".spec.holders[0].name"}
        - {name: For, type: string, jsonPath: ".spec.holders[0].for"}
        - {name: Basis, type: string, jsonPath: ".spec.holders[0].basis"}
        - {name: Also, type: string, jsonPath: .status.also}
        - {name: Outsiders, type: string, jsonPath: .status.outsiders}
        - {name: Consul name, type: string, jsonPath: .spec.name, priority: 1}
        - {name: Consul namespace, type: string, jsonPath: .spec.consulNamespace, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Who holds one service name in Consul. meshlet writes it. A namespace keeps the name while
            one of its objects that is listed here exists.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - message: a holder may leave status.joined only for spec.holders
              rule: >-
                !has(oldSelf.status) || !has(oldSelf.status.joined) ||
                oldSelf.status.joined.all(h,
                (has(self.status) && has(self.status.joined) && h in self.status.joined) ||
                self.spec.holders.exists(s, s.uid == h.uid && s.name == h.name && s.kind == h.kind &&
                s.__namespace__ == h.__namespace__ && s.__for__ == h.__for__ && s.basis == h.basis))
          properties:
            spec:
              type: object
              required: [name, holders]
              properties:
                name:
                  description: The name in Consul, in lower case.
                  type: string
                  minLength: 1
                  maxLength: 256
                consulNamespace:
                  description: Its Consul namespace, unless that is the default one.
                  type: string
                  maxLength: 256
                holders:
                  description: The first holder, and those that the leader has moved here.
                  type: array
                  minItems: 1
                  maxItems: 128
                  items:
                    type: object
                    required: [namespace, kind, name, uid, for, basis]
                    properties:
                      namespace: {type: string, maxLength: 63, pattern: "^[a-z0-9][-a-z0-9]*$"}
                      kind: {type: string, enum: [Service, Gateway]}
                      name: {type: string, maxLength: 253, pattern: "^[a-z0-9][-.a-z0-9]*$"}
                      uid: {type: string, minLength: 1, maxLength: 64}
                      for: {type: string, enum: [Instances, Route, Backend]}
                      basis:
                        description: >-
                          Free: nobody else had the name. Adopted: the namespace was using it
                          already. Grant: it counts only while the Namespace grants the name.
                        type: string
                        enum: [Free, Adopted, Grant]
            status:
              type: object
              properties:
                joined:
                  description: >-
                    Later holders, which count like the others. A node may write only the status, so
                    it can add a holder but remove none.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [namespace, kind, name, uid, for, basis]
                    properties:
                      namespace: {type: string, maxLength: 63, pattern: "^[a-z0-9][-a-z0-9]*$"}
                      kind: {type: string, enum: [Service, Gateway]}
                      name: {type: string, maxLength: 253, pattern: "^[a-z0-9][-.a-z0-9]*$"}
                      uid: {type: string, minLength: 1, maxLength: 64}
                      for: {type: string, enum: [Instances, Route, Backend]}
                      basis: {type: string, enum: [Free, Adopted, Grant]}
                also:
                  description: The holders' namespaces other than the first, for people to read.
                  type: string
                  maxLength: 512
                outsiders:
                  description: Who uses the name with neither a hold nor a grant, for people to read.
                  type: string
                  maxLength: 512
---
# Source: meshlet/crds/nodeconfigurations.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeconfigurations.meshlet.io
spec:
  group: meshlet.io
  scope: Cluster
  names:
    kind: NodeConfiguration
    plural: nodeconfigurations
    singular: nodeconfiguration
    categories: [meshlet]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Profiles, type: string, jsonPath: .spec.profiles}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            What NodeProfiles set on the node of this name. Its agent writes it for people to read;
            editing it changes no setting.
          type: object
          properties:
            spec:
              type: object
              properties:
                profiles:
                  description: The profiles that apply, strongest first.
                  type: array
                  items: {type: string}
                settings:
                  description: Each key that they set, with the value in force and where it came from.
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      value: {type: string}
                      source: {type: string}
---
# Source: meshlet/crds/nodeprofiles.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeprofiles.meshlet.io
spec:
  group: meshlet.io
  scope: Cluster
  names:
    kind: NodeProfile
    plural: nodeprofiles
    singular: nodeprofile
    categories: [meshlet]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.syncMode}
        - {name: Tier, type: integer, jsonPath: .spec.tier}
        - {name: Matching, type: integer, jsonPath: .status.matching}
        - {name: Applied, type: integer, jsonPath: .status.applied}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Selector, type: string, priority: 1, jsonPath: .spec.nodeSelector}
      schema:
        openAPIV3Schema:
          description: Live meshlet settings for the nodes that a label selector picks.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [nodeSelector]
              properties:
                nodeSelector:
                  description: A label selector as for "kubectl get nodes -l", or "*" for every node.
                  type: string
                  minLength: 1
                  maxLength: 16384
                syncMode:
                  description: >-
                    Continuous keeps nodes up to date. OneTime gives a node the settings once.
                    DryRun changes nothing, and reports in each NodeSummary what would change.
                  type: string
                  enum: [Continuous, OneTime, DryRun]
                  default: Continuous
                tier:
                  description: The lowest tier wins a key; then the oldest profile; then the first by name.
                  type: integer
                  format: int32
                  default: 100
                maxUpdate:
                  description: >-
                    In Continuous mode, how many nodes take a change at a time, as a count or as a
                    percentage of the matching nodes. A failure then stops the roll. Default all.
                  x-kubernetes-int-or-string: true
                settings:
                  description: Live settings by key, such as log.level. Values are strings.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string, maxLength: 16384}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                matching: {type: integer, description: Nodes that the selector picks.}
                applied:
                  type: integer
                  description: Nodes that have applied their summary, and that need no newer one.
                reported: {type: integer, description: Nodes that have reported on a dry run.}
                failed: {type: integer, description: Nodes that have refused their summary.}
                failingNodes:
                  description: The first ten that failed.
                  type: array
                  items:
                    type: object
                    properties:
                      node: {type: string}
                      message: {type: string}
                unansweredNodes:
                  description: The first ten Ready nodes that have not answered in 60 seconds.
                  type: array
                  items: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
---
# Source: meshlet/crds/nodereports.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereports.meshlet.io
spec:
  group: meshlet.io
  scope: Cluster
  names:
    kind: NodeReport
    plural: nodereports
    singular: nodereport
    categories: [meshlet]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Role, type: string, jsonPath: .status.role}
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: Healthy, type: boolean, jsonPath: .status.healthy}
        - {name: Synced, type: boolean, jsonPath: .status.synced}
        - {name: Instances, type: integer, jsonPath: .status.counts.instances}
        - {name: Problems, type: integer, jsonPath: .status.problemCount}
        - {name: Changed, type: date, jsonPath: .status.changed}
        - {name: Failing, type: string, priority: 1, jsonPath: ".status.failing[0].name"}
        - {name: Detail, type: string, priority: 1, jsonPath: ".status.failing[0].detail"}
      schema:
        openAPIV3Schema:
          description: >-
            What one meshlet agent last said of itself. It is written on change and is no
            heartbeat, so it stays as it was when its agent dies. "meshlet doctor" tells.
          type: object
          properties:
            status:
              type: object
              properties:
                changed: {type: string, format: date-time}
                role: {type: string}
                version: {type: string}
                healthy: {type: boolean}
                synced: {type: boolean}
                dryRun: {type: boolean}
                inPod: {type: boolean}
                namespace:
                  description: That of the agent's pod.
                  type: string
                stopped:
                  description: An agent that is not in a pod says so when it is stopped.
                  type: boolean
                pod:
                  description: For the role cluster, its pod as NAMESPACE/NAME.
                  type: string
                consul:
                  description: The Consul agent that it uses.
                  type: object
                  properties:
                    node: {type: string}
                    version: {type: string}
                    tokenExpires:
                      description: Only for a token that meshlet cannot renew by itself.
                      type: string
                      format: date-time
                failing: &components
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      detail: {type: string}
                yielding: *components
                counts:
                  description: These may be a minute old.
                  type: object
                  additionalProperties: {type: integer, format: int64}
                leases:
                  description: The first 100 that it holds.
                  type: array
                  items: {type: string}
                problemCount: {type: integer, format: int64}
                problems:
                  description: The first 20, which show as many different reasons as they can.
                  type: array
                  items:
                    type: object
                    properties:
                      object: {type: string}
                      reason: {type: string}
                      message: {type: string}
                settings:
                  description: Those that shape what it writes, where they are not the default.
                  type: object
                  additionalProperties: {type: string}
---
# Source: meshlet/crds/nodesummaries.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodesummaries.meshlet.io
spec:
  group: meshlet.io
  scope: Cluster
  names:
    kind: NodeSummary
    plural: nodesummaries
    singular: nodesummary
    categories: [meshlet]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      selectableFields:
        - jsonPath: .spec.nodeName
        - jsonPath: .spec.profile
      additionalPrinterColumns:
        - {name: Profile, type: string, jsonPath: .spec.profile}
        - {name: Node, type: string, jsonPath: .spec.nodeName}
        - {name: Applied, type: boolean, jsonPath: .status.applied}
        - {name: State, type: string, jsonPath: .status.reason}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: >-
            One NodeProfile on one node. meshlet's planner writes the spec, and that node's agent
            the status.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [nodeName, profile]
              properties:
                nodeName: {type: string}
                profile: {type: string, description: The name of the NodeProfile.}
                profileCreated: {type: string, format: date-time}
                profileSpec:
                  description: A copy of the profile's spec.
                  type: object
                  properties:
                    nodeSelector: {type: string}
                    syncMode: {type: string}
                    tier: {type: integer, format: int32}
                    maxUpdate: {x-kubernetes-int-or-string: true}
                    settings:
                      type: object
                      additionalProperties: {type: string}
                matches:
                  description: False only in a dry run that would take the profile off this node.
                  type: boolean
                applied:
                  description: The tier and settings in force. The agent applies nothing else.
                  type: object
                  properties:
                    tier: {type: integer, format: int32}
                    settings:
                      type: object
                      additionalProperties: {type: string}
                written:
                  description: When the planner last wrote this. It waits 60 seconds for an answer.
                  type: string
                  format: date-time
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                applied: {type: boolean}
                reason: {type: string}
                message: {type: string}
                inForce:
                  description: What the agent last accepted. It stays if a later spec is refused.
                  type: object
                  properties:
                    tier: {type: integer, format: int32}
                    settings:
                      type: object
                      additionalProperties: {type: string}
                report:
                  description: In a dry run, each key's value now and afterwards, and its source then.
                  type: array
                  items:
                    type: object
                    properties:
                      key: {type: string}
                      old: {type: string}
                      new: {type: string}
                      winner: {type: string}
---
# Source: meshlet/crds/trafficintents.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trafficintents.meshlet.io
spec:
  group: meshlet.io
  scope: Namespaced
  names:
    kind: TrafficIntent
    plural: trafficintents
    singular: trafficintent
    categories: [meshlet]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Stable, type: string, jsonPath: .spec.stableHash}
        - {name: Canary, type: string, jsonPath: .spec.canaryHash}
        - {name: Wanted, type: integer, jsonPath: .spec.weight}
        - {name: Applied, type: integer, jsonPath: .status.weight}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Applied")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            The routing that Argo wants for the Rollout of the same name. The plugin meshlet/router
            writes it, and the agent that leads the Rollout applies it.
          type: object
          properties:
            spec:
              type: object
              properties:
                stableHash: {type: string, maxLength: 63}
                canaryHash: {type: string, maxLength: 63}
                weight:
                  description: The canary's share, out of maxTrafficWeight.
                  type: integer
                  format: int32
                maxTrafficWeight:
                  description: 100 if it is absent.
                  type: integer
                  format: int32
                arms:
                  description: The shares of an experiment's Services.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      serviceName: {type: string, maxLength: 253}
                      podTemplateHash: {type: string, maxLength: 63}
                      weight: {type: integer, format: int32}
                managedRoutes:
                  description: Header and mirror routes, each with the index of the step that last set it.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      name: {type: string, maxLength: 253}
                      step: {type: integer, format: int32}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                stableHash:
                  description: The revision that has the stable share now.
                  type: string
                canaryHash:
                  description: The canary that may have traffic now, by weight or by a header.
                  type: string
                weight:
                  description: The canary's share that is in force.
                  type: integer
                  format: int32
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
---
# Source: meshlet/templates/agent.yaml
# Some clusters keep system-node-critical for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: meshlet
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
value: 1000000
description: Keeps meshlet running on a full node, since that node's pods depend on it.
---
# Source: meshlet/templates/redis.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: meshlet-redis
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.2.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: meshlet
      app.kubernetes.io/instance: "meshlet"
      app.kubernetes.io/component: redis
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: meshlet
              app.kubernetes.io/instance: "meshlet"
              app.kubernetes.io/component: agent
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: meshlet
              app.kubernetes.io/instance: "meshlet"
              app.kubernetes.io/component: cluster
      ports:
        - port: 6379
---
# Source: meshlet/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "meshlet"
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
---
# Source: meshlet/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "meshlet-cluster"
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: cluster
    app.kubernetes.io/version: "0.2.0"
---
# Source: meshlet/templates/agent.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: meshlet
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
data:
  meshlet.conf: |
    [redis]
    password_file = /run/secrets/redis/password
    url = redis://meshlet-redis.meshlet.svc:6379
    [status]
    listen = :9464
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshlet
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
rules:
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
  # Claiming Consul names.
  - apiGroups: [meshlet.io]
    resources: [consulnames]
    verbs: [get, list, create]
  - apiGroups: [meshlet.io]
    resources: [consulnames/status]
    verbs: [patch]
  # Yielding to consul-k8s.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  # The rollouts job.
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch]
  - apiGroups: [meshlet.io]
    resources: [trafficintents]
    verbs: [get, list, watch]
  - apiGroups: [meshlet.io]
    resources: [trafficintents/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [destinationrules, virtualservices]
    verbs: [get, list, watch]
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
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshlet-cluster
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: cluster
    app.kubernetes.io/version: "0.2.0"
rules:
  # What every cluster-wide job reads, and problems as Events.
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create]
  # Its NodeReport, and removing those of cluster agents that are gone.
  - apiGroups: [meshlet.io]
    resources: [nodereports]
    verbs: [get, list, watch, create, update, delete]
  # Claiming Consul names, and sweeping them.
  - apiGroups: [meshlet.io]
    resources: [consulnames]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [meshlet.io]
    resources: [consulnames/status]
    verbs: [patch]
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
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshlet-cluster-peers
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: cluster
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]  # To see whether a cluster agent that left a NodeReport is gone.
    resources: [pods]
    verbs: [get]
---
# Source: meshlet/templates/rbac.yaml
# For the people who run the commands that ask the whole cluster. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshlet-doctor
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: unbound
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, services]
    verbs: [get, list]
  - apiGroups: ["argoproj.io"]
    resources: [rollouts]
    verbs: [get, list]
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [get, list]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [httproutes]
    verbs: [get, list]
  - apiGroups: ["meshlet.io"]
    resources: ['*']
    verbs: [get, list]
---
# Source: meshlet/templates/rbac.yaml
# For the account of Argo's controller, in which the plugin runs. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshlet-argo-plugin
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: unbound
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [meshlet.io]
    resources: [trafficintents]
    verbs: [get, list, watch, create, patch]
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshlet-istio
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [networking.istio.io]
    resources: [destinationrules, virtualservices]
    verbs: [update]
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: meshlet
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshlet}
subjects:
  - kind: ServiceAccount
    name: "meshlet"
    namespace: "meshlet"
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: meshlet-cluster
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: cluster
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshlet-cluster}
subjects:
  - kind: ServiceAccount
    name: "meshlet-cluster"
    namespace: "meshlet"
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: meshlet-istio
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshlet-istio}
subjects:
  - kind: ServiceAccount
    name: "meshlet"
    namespace: "meshlet"
---
# Source: meshlet/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: meshlet-cluster-peers
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: cluster
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshlet-cluster-peers}
subjects:
  - kind: ServiceAccount
    name: "meshlet-cluster"
    namespace: "meshlet"
---
# Source: meshlet/templates/redis.yaml
apiVersion: v1
kind: Service
metadata:
  name: meshlet-redis
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.2.0"
  annotations:
    consul.hashicorp.com/service-sync: "false"
spec:
  selector:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: redis
  ports:
    - {name: tcp-redis, port: 6379, targetPort: redis}
---
# Source: meshlet/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: meshlet
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: meshlet
      app.kubernetes.io/instance: "meshlet"
      app.kubernetes.io/component: agent
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0  # Two agents on one node could undo each other's writes.
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meshlet
        app.kubernetes.io/instance: "meshlet"
        app.kubernetes.io/component: agent
        sidecar.istio.io/inject: "false"
      annotations:
        meshlet.io/settings-checksum: "ca1060b4f259e3230772e80980e6a8f561c224ab16b1ad37b727938a5d37c96f"
        consul.hashicorp.com/connect-inject: "false"
    spec:
      serviceAccountName: "meshlet"
      automountServiceAccountToken: true
      enableServiceLinks: false
      hostNetwork: false
      dnsPolicy: ClusterFirst
      priorityClassName: "meshlet"
      terminationGracePeriodSeconds: 10
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: meshlet
          args: ["run"]
          image: "meshlet:0.2.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - name: CONSUL_HTTP_ADDR
              value: "http://$(HOST_IP):8500"
            - name: MESHLET_AGENT_ROLE
              value: node
          volumeMounts:
            - {name: settings, mountPath: /etc/meshlet, readOnly: true}
            - {name: socket, mountPath: /run/meshlet}
            - {name: redis, mountPath: /run/secrets/redis, readOnly: true}
          ports:
            - {name: status, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: status}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        - name: settings
          configMap: {name: meshlet}
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: redis
          projected:
            defaultMode: 288  # 0440
            sources:
              - secret:
                  name: "meshlet-redis"
                  optional: true
                  items: [{key: "password", path: password}]
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
---
# Source: meshlet/templates/cluster.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: meshlet-cluster
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: cluster
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: meshlet
      app.kubernetes.io/instance: "meshlet"
      app.kubernetes.io/component: cluster
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # With hostNetwork, a surge may find no node.
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meshlet
        app.kubernetes.io/instance: "meshlet"
        app.kubernetes.io/component: cluster
        sidecar.istio.io/inject: "false"
      annotations:
        meshlet.io/settings-checksum: "ca1060b4f259e3230772e80980e6a8f561c224ab16b1ad37b727938a5d37c96f"
        consul.hashicorp.com/connect-inject: "false"
    spec:
      serviceAccountName: "meshlet-cluster"
      automountServiceAccountToken: true
      enableServiceLinks: false
      hostNetwork: false
      dnsPolicy: ClusterFirst
      priorityClassName: "meshlet"
      terminationGracePeriodSeconds: 10
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: meshlet
          args: ["run","--set","agent.role=cluster","--set","node.name=$(POD_NAME)"]
          image: "meshlet:0.2.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - name: CONSUL_HTTP_ADDR
              value: "http://$(HOST_IP):8500"
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          volumeMounts:
            - {name: settings, mountPath: /etc/meshlet, readOnly: true}
            - {name: socket, mountPath: /run/meshlet}
            - {name: redis, mountPath: /run/secrets/redis, readOnly: true}
          ports:
            - {name: status, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: status}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        - name: settings
          configMap: {name: meshlet}
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: redis
          projected:
            defaultMode: 288  # 0440
            sources:
              - secret:
                  name: "meshlet-redis"
                  optional: true
                  items: [{key: "password", path: password}]
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: meshlet
              app.kubernetes.io/instance: "meshlet"
              app.kubernetes.io/component: cluster
---
# Source: meshlet/templates/redis.yaml
# It stores nothing: leases are simply taken again after a restart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: meshlet-redis
  namespace: "meshlet"
  labels:
    app.kubernetes.io/name: meshlet
    app.kubernetes.io/instance: "meshlet"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 1
  strategy: {type: Recreate}  # Two servers would grant each lease twice.
  selector:
    matchLabels:
      app.kubernetes.io/name: meshlet
      app.kubernetes.io/instance: "meshlet"
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meshlet
        app.kubernetes.io/instance: "meshlet"
        app.kubernetes.io/component: redis
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: meshlet
      securityContext:
        fsGroup: 999
        runAsGroup: 999
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: redis
          image: "redis:7.2-alpine"
          # The command line shows only the password's hash, and the password allows only leases.
          command:
            - sh
            - -ec
            - |
              read -r password </run/secrets/redis/password || [ -n "$password" ]
              hash=$(printf %s "$password" | sha256sum | cut -c1-64)
              exec redis-server --save '' --maxmemory 192mb --user default on "#$hash" '~*' '&*' \
                +ping +eval +get +set +del +pexpire +pttl +publish +subscribe +scan
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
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
            secretName: "meshlet-redis"
            defaultMode: 288  # 0440
            items: [{key: "password", path: password}]
