# Built only by tests/fuzz/run, which brings clang and libFuzzer.
EXTRA_DIST += tests/fuzz/run tests/fuzz/untraced tests/fuzz/seeds tests/fuzz/words
FUZZ_BYTES = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
FUZZ_JSON = $(FUZZ_BYTES) tests/fuzz/mutate.c
FUZZ_LIBS = libconsul.a libistio.a libk8s.a $(CORE_LIBS)

EXTRA_PROGRAMS = tests/fuzz/selectors
tests_fuzz_selectors_SOURCES = tests/fuzz/selectors.c $(FUZZ_BYTES)
tests_fuzz_selectors_LDADD = libk8s.a $(CORE_LIBS)

EXTRA_PROGRAMS += tests/fuzz/kubeconfig
tests_fuzz_kubeconfig_SOURCES = tests/fuzz/kubeconfig.c $(FUZZ_BYTES)
tests_fuzz_kubeconfig_LDADD = libk8s.a $(CORE_LIBS)

EXTRA_PROGRAMS += tests/fuzz/manifests
tests_fuzz_manifests_SOURCES = tests/fuzz/manifests.c $(FUZZ_BYTES)
tests_fuzz_manifests_LDADD = libk8s.a $(CORE_LIBS)

EXTRA_PROGRAMS += tests/fuzz/settings
tests_fuzz_settings_SOURCES = tests/fuzz/settings.c $(FUZZ_BYTES)
tests_fuzz_settings_LDADD = $(AGENT_LIBS)

EXTRA_PROGRAMS += tests/fuzz/small
tests_fuzz_small_SOURCES = tests/fuzz/small.c $(FUZZ_BYTES)
tests_fuzz_small_LDADD = $(AGENT_LIBS)

EXTRA_PROGRAMS += tests/fuzz/watch
tests_fuzz_watch_SOURCES = tests/fuzz/watch.c $(FUZZ_JSON)
tests_fuzz_watch_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/annotations
tests_fuzz_annotations_SOURCES = tests/fuzz/annotations.c $(FUZZ_JSON)
tests_fuzz_annotations_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/rollouts
tests_fuzz_rollouts_SOURCES = tests/fuzz/rollouts.c $(FUZZ_JSON)
tests_fuzz_rollouts_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/routes
tests_fuzz_routes_SOURCES = tests/fuzz/routes.c $(FUZZ_JSON)
tests_fuzz_routes_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/canary
tests_fuzz_canary_SOURCES = tests/fuzz/canary.c $(FUZZ_JSON)
tests_fuzz_canary_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/catalog
tests_fuzz_catalog_SOURCES = tests/fuzz/catalog.c $(FUZZ_JSON)
tests_fuzz_catalog_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/imports
tests_fuzz_imports_SOURCES = tests/fuzz/imports.c $(FUZZ_JSON)
tests_fuzz_imports_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/names
tests_fuzz_names_SOURCES = tests/fuzz/names.c $(FUZZ_JSON)
tests_fuzz_names_LDADD = $(FUZZ_LIBS)

EXTRA_PROGRAMS += tests/fuzz/doctor
tests_fuzz_doctor_SOURCES = tests/fuzz/doctor.c $(FUZZ_JSON)
tests_fuzz_doctor_LDADD = $(AGENT_LIBS)

EXTRA_PROGRAMS += tests/fuzz/plan
tests_fuzz_plan_SOURCES = tests/fuzz/plan.c $(FUZZ_JSON)
tests_fuzz_plan_LDADD = $(AGENT_LIBS)
