libconsul_a_SOURCES += \
	consul/sync/agent-call.c consul/sync/agent-call.h \
	consul/sync/consul-k8s-lease.c consul/sync/consul-k8s-lease.h \
	consul/sync/definition.c consul/sync/definition.h \
	consul/sync/diagnosis.c consul/sync/diagnosis.h \
	consul/sync/instance-table.c consul/sync/instance-table.h \
	consul/sync/instance.c consul/sync/instance.h \
	consul/sync/preview.c consul/sync/preview.h \
	consul/sync/server-cache.c consul/sync/server-cache.h \
	consul/sync/sync-admit.c \
	consul/sync/sync-legacy.c \
	consul/sync/sync-offer.c \
	consul/sync/sync-parts.h \
	consul/sync/sync.c consul/sync/sync.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/sync/consul-k8s-lease.c \
	tests/unit/consul/sync/diagnosis.c \
	tests/unit/consul/sync/life.c \
	tests/unit/consul/sync/owners.c \
	tests/unit/consul/sync/rig.c tests/unit/consul/sync/rig.h
