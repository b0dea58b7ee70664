# One program per library.  The first three link without curl, ev and hiredis.
check_PROGRAMS = tests/unit/k8s-test tests/unit/consul-test tests/unit/istio-test \
	tests/unit/agent-test
TESTS = $(check_PROGRAMS)
AM_TESTS_ENVIRONMENT = MESHLET_SOURCE='$(abs_top_srcdir)'; export MESHLET_SOURCE;

UNIT_HARNESS = tests/unit/harness.c tests/unit/harness.h
tests_unit_k8s_test_LDADD = libk8s.a $(CORE_LIBS) $(CUNIT_LIBS)
tests_unit_consul_test_LDADD = libconsul.a libk8s.a $(CORE_LIBS) $(CUNIT_LIBS)
tests_unit_istio_test_LDADD = libistio.a libk8s.a $(CORE_LIBS) $(CUNIT_LIBS)
tests_unit_agent_test_LDADD = $(AGENT_LIBS) $(CUNIT_LIBS)

tests_unit_k8s_test_SOURCES = $(UNIT_HARNESS)
tests_unit_consul_test_SOURCES = $(UNIT_HARNESS)
tests_unit_istio_test_SOURCES = $(UNIT_HARNESS)
tests_unit_agent_test_SOURCES = $(UNIT_HARNESS)
