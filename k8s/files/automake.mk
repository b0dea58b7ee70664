libk8s_a_SOURCES += \
	k8s/files/conform.c k8s/files/conform.h \
	k8s/files/exec-credential.c k8s/files/exec-credential.h \
	k8s/files/kubeconfig.c k8s/files/kubeconfig.h \
	k8s/files/kustomization.c k8s/files/kustomization.h \
	k8s/files/manifests.c k8s/files/manifests.h \
	k8s/files/stand-ins.c k8s/files/stand-ins.h

tests_unit_k8s_test_SOURCES += \
	tests/unit/k8s/files/account-token.c \
	tests/unit/k8s/files/exec-credential.c \
	tests/unit/k8s/files/kubeconfig.c \
	tests/unit/k8s/files/manifests.c
