libk8s_a_SOURCES += \
	k8s/json/js-build.c \
	k8s/json/js.c k8s/json/js.h \
	k8s/json/peek.c k8s/json/peek.h \
	k8s/json/stream.c k8s/json/stream.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/json/js.c
