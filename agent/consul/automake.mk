libagent_a_SOURCES += \
	agent/consul/client.c agent/consul/client.h \
	agent/consul/entry-watch.c \
	agent/consul/entry-writer.c
