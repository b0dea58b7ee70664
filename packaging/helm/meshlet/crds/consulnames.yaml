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
