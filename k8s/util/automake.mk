libk8s_a_SOURCES += \
	k8s/util/backoff.c k8s/util/backoff.h \
	k8s/util/dict.c k8s/util/dict.h \
	k8s/util/mem.c k8s/util/mem.h \
	k8s/util/outcome.h \
	k8s/util/re2.c k8s/util/re2.h \
	k8s/util/scalar.c k8s/util/scalar.h \
	k8s/util/strlist.c k8s/util/strlist.h \
	k8s/util/text.c k8s/util/text.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/util/re2.c \
	tests/unit/k8s/util/text.c
