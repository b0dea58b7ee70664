libconsul_a_SOURCES += \
	consul/canary/canary.c consul/canary/canary.h

tests_unit_consul_test_SOURCES += \
	tests/unit/consul/canary/canary.c \
	tests/unit/k8s/argo/rig.c
