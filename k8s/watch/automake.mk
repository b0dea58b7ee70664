libk8s_a_SOURCES += \
	k8s/watch/freshness.h \
	k8s/watch/kube-outcome.c k8s/watch/kube-outcome.h \
	k8s/watch/reflector.c k8s/watch/reflector.h \
	k8s/watch/store.c k8s/watch/store.h \
	k8s/watch/watch.c k8s/watch/watch.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/watch/kube-outcome.c \
	tests/unit/k8s/watch/reflector.c \
	tests/unit/k8s/watch/store.c
