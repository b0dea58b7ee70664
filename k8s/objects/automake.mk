libk8s_a_SOURCES += \
	k8s/objects/endpoints.c k8s/objects/endpoints.h \
	k8s/objects/node-cache.c k8s/objects/node-cache.h \
	k8s/objects/scope.c k8s/objects/scope.h \
	k8s/objects/selector.c k8s/objects/selector.h \
	k8s/objects/strmap.c k8s/objects/strmap.h \
	k8s/objects/view.c k8s/objects/view.h \
	k8s/objects/workload.c k8s/objects/workload.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/objects/endpoints.c \
	tests/unit/k8s/objects/selector.c \
	tests/unit/k8s/objects/view.c
