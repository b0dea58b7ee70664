include tests/unit/automake.mk
include tests/fuzz/automake.mk
include tests/argo/automake.mk
include tests/peers/automake.mk
include tests/upgrade/automake.mk

# Whole folders, so that a new test cannot be left out of the tarball.
EXTRA_DIST += tests/README.md tests/run tests/pytest.ini tests/lab tests/e2e tests/slow
EXTRA_DIST += .ci .clang-format .clang-tidy .flake8 .mypy.ini

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +
EXTRA_DIST += tests/packages
EXTRA_DIST += tests/bench
EXTRA_DIST += tests/faults
