libk8s_a_SOURCES += \
	k8s/argo/budget.c k8s/argo/budget.h \
	k8s/argo/decision.c k8s/argo/decision.h \
	k8s/argo/guard.c k8s/argo/guard.h \
	k8s/argo/index.c k8s/argo/index.h \
	k8s/argo/intent.c k8s/argo/intent.h \
	k8s/argo/preview.c k8s/argo/preview.h \
	k8s/argo/replay.c k8s/argo/replay.h \
	k8s/argo/replicas.c k8s/argo/replicas.h \
	k8s/argo/role.c k8s/argo/role.h \
	k8s/argo/rollout.c k8s/argo/rollout.h \
	k8s/argo/router.c k8s/argo/router.h \
	k8s/argo/routing.c k8s/argo/routing.h \
	k8s/argo/status.c k8s/argo/status.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/argo/budget.c \
	tests/unit/k8s/argo/decision.c \
	tests/unit/k8s/argo/guard.c \
	tests/unit/k8s/argo/intent.c \
	tests/unit/k8s/argo/rig.c tests/unit/k8s/argo/rig.h \
	tests/unit/k8s/argo/role.c \
	tests/unit/k8s/argo/rollout.c
