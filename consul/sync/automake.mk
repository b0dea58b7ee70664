libconsul_a_SOURCES += \
	consul/sync/admission.c consul/sync/admission.h \
	consul/sync/agent-call.c consul/sync/agent-call.h \
	consul/sync/consul-k8s-lease.c consul/sync/consul-k8s-lease.h \
	consul/sync/diagnosis.c consul/sync/diagnosis.h \
	consul/sync/instance-table.c consul/sync/instance-table.h \
	consul/sync/instance.c consul/sync/instance.h \
	consul/sync/plan.c consul/sync/plan.h \
	consul/sync/planner.c consul/sync/planner.h \
	consul/sync/pod-health.c consul/sync/pod-health.h \
	consul/sync/preview.c consul/sync/preview.h \
	consul/sync/refusal.c consul/sync/refusal.h \
	consul/sync/server-cache.c consul/sync/server-cache.h \
	consul/sync/world.c consul/sync/world.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/sync/budgets.c \
	tests/unit/consul/sync/consul-k8s-lease.c \
	tests/unit/consul/sync/diagnosis.c \
	tests/unit/consul/sync/life.c \
	tests/unit/consul/sync/owners.c \
	tests/unit/consul/sync/rig.c tests/unit/consul/sync/rig.h
