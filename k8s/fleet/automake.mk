libk8s_a_SOURCES += \
	k8s/fleet/fleet.c k8s/fleet/fleet.h \
	k8s/fleet/node-report.c k8s/fleet/node-report.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/fleet/fleet.c \
	tests/unit/k8s/fleet/node-report.c
