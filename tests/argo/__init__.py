"""meshlet beside Argo Rollouts' real controller; README.md is the guide."""
