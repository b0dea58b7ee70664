EXTRA_DIST += tests/upgrade
