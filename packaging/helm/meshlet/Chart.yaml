apiVersion: v2
name: meshlet
description: A node agent that syncs pods to Consul, and routes Argo Rollouts and HTTPRoutes
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.21.0-0"
keywords: [consul, istio, argo-rollouts, gateway-api]
