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
