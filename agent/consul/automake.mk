libagent_a_SOURCES += \
	agent/consul/client.c agent/consul/client.h
