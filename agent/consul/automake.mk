libagent_a_SOURCES += \
	agent/consul/catalog.c agent/consul/catalog.h \
	agent/consul/client.c agent/consul/client.h
