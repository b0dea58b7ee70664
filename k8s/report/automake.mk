libk8s_a_SOURCES += \
	k8s/report/explanation.c k8s/report/explanation.h \
	k8s/report/problem.c k8s/report/problem.h \
	k8s/report/reason.c k8s/report/reason.h \
	k8s/report/reasons-agent.def \
	k8s/report/reasons-catalog.def \
	k8s/report/reasons-doctor.def \
	k8s/report/reasons-import.def \
	k8s/report/reasons-names.def \
	k8s/report/reasons-profiles.def \
	k8s/report/reasons-rollouts.def \
	k8s/report/reasons-routes.def \
	k8s/report/reasons-services.def \
	k8s/report/reasons.def

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/report/problem.c \
	tests/unit/k8s/report/reason.c
