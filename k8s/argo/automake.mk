libk8s_a_SOURCES += \
	k8s/argo/decision.c k8s/argo/decision.h \
	k8s/argo/index.c k8s/argo/index.h \
	k8s/argo/replicas.c k8s/argo/replicas.h \
	k8s/argo/rollout.c k8s/argo/rollout.h \
	k8s/argo/router.c k8s/argo/router.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/argo/rig.c tests/unit/k8s/argo/rig.h
