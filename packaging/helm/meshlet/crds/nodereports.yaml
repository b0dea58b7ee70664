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
