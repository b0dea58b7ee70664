libagent_a_SOURCES += \
	agent/consul/catalog.c agent/consul/catalog.h \
	agent/consul/client.c agent/consul/client.h \
	agent/consul/entry-watch.c agent/consul/entry-watch.h \
	agent/consul/entry-writer.c agent/consul/entry-writer.h
