libk8s_a_SOURCES += \
	k8s/report/explanation.c k8s/report/explanation.h \
	k8s/report/problem.c k8s/report/problem.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/report/problem.c
