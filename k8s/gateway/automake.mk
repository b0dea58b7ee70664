libk8s_a_SOURCES += \
	k8s/gateway/filters.c k8s/gateway/filters.h \
	k8s/gateway/hostname.c k8s/gateway/hostname.h \
	k8s/gateway/match.c k8s/gateway/match.h \
	k8s/gateway/view-gateway.c \
	k8s/gateway/view-route.c \
	k8s/gateway/view.h
