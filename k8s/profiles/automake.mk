libk8s_a_SOURCES += \
	k8s/profiles/index.c k8s/profiles/index.h \
	k8s/profiles/node-plan.c k8s/profiles/node-plan.h \
	k8s/profiles/planner.c k8s/profiles/planner.h \
	k8s/profiles/request.c k8s/profiles/request.h \
	k8s/profiles/roll.c k8s/profiles/roll.h \
	k8s/profiles/spec.c k8s/profiles/spec.h \
	k8s/profiles/status.c k8s/profiles/status.h \
	k8s/profiles/views.c k8s/profiles/views.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/profiles/node-plan.c \
	tests/unit/k8s/profiles/planner.c \
	tests/unit/k8s/profiles/rig.c tests/unit/k8s/profiles/rig.h \
	tests/unit/k8s/profiles/roll.c
