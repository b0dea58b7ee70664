EXTRA_DIST += tests/peers
