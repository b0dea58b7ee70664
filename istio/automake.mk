libistio_a_SOURCES += \
	istio/arms.c istio/arms.h \
	istio/backend.c istio/backend.h \
	istio/destination-rule.c istio/destination-rule.h \
	istio/edit.c istio/edit.h \
	istio/host.c istio/host.h \
	istio/managed.c istio/managed.h \
	istio/match.c istio/match.h \
	istio/select.c istio/select.h \
	istio/virtual-service.c istio/virtual-service.h \
	istio/weights.c istio/weights.h

tests_unit_istio_test_SOURCES += \
	tests/unit/istio/match.c \
	tests/unit/istio/property.c \
	tests/unit/istio/rig.c tests/unit/istio/rig.h \
	tests/unit/istio/routes.c \
	tests/unit/istio/subsets.c \
	tests/unit/k8s/argo/rig.c
