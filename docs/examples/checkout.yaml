# A Rollout whose canary meshlet routes in Consul; docs/tutorial-canary.md walks through it.
apiVersion: v1
kind: Service
metadata:
  name: checkout
spec:
  selector:
    app: checkout
  ports:
    - port: 8080
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: checkout
spec:
  replicas: 4
  selector:
    matchLabels:
      app: checkout
  strategy:
    canary:
      trafficRouting:
        plugins:
          meshlet/router:
            consul: {service: checkout}
      steps:
        - setWeight: 25
        - pause: {}
        - setWeight: 50
        - pause: {}
  # The lab has no injector, so the template has the marks and the sidecar's port that it would add.
  # On a cluster, ask for injection with consul.hashicorp.com/connect-inject instead.
  template:
    metadata:
      labels:
        app: checkout
        consul.hashicorp.com/connect-inject-managed-by: consul-k8s-endpoints-controller
      annotations:
        consul.hashicorp.com/connect-inject-status: injected
        consul.hashicorp.com/connect-service: checkout
        consul.hashicorp.com/connect-service-port: "8080"
    spec:
      containers:
        - name: checkout
          image: checkout
          ports:
            - containerPort: 8080
            - containerPort: 20000
