"""meshlet beside the real consul-k8s; README.md describes the tests."""
