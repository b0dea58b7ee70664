libagent_a_SOURCES += \
	agent/kube/client.c agent/kube/client.h \
	agent/kube/conn.c agent/kube/conn.h \
	agent/kube/credential-helper.c agent/kube/credential-helper.h \
	agent/kube/credentials.c agent/kube/credentials.h \
	agent/kube/events.c agent/kube/events.h \
	agent/kube/informer.c agent/kube/informer.h \
	agent/kube/list.c agent/kube/list.h \
	agent/kube/local-watches.c agent/kube/local-watches.h \
	agent/kube/profile-writer.c agent/kube/profile-writer.h
