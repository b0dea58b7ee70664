libk8s_a_SOURCES += \
	k8s/gateway/attach.c k8s/gateway/attach.h \
	k8s/gateway/fields.c k8s/gateway/fields.h \
	k8s/gateway/filters.c k8s/gateway/filters.h \
	k8s/gateway/finding.c k8s/gateway/finding.h \
	k8s/gateway/grants.c k8s/gateway/grants.h \
	k8s/gateway/hostname.c k8s/gateway/hostname.h \
	k8s/gateway/match.c k8s/gateway/match.h \
	k8s/gateway/view.c k8s/gateway/view.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/gateway/hostname.c
