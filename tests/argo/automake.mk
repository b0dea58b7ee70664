EXTRA_DIST += tests/argo
