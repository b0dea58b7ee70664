libagent_a_SOURCES += \
	agent/consul/blocking-pace.c agent/consul/blocking-pace.h \
	agent/consul/blocking-wait.c agent/consul/blocking-wait.h \
	agent/consul/blocking.c agent/consul/blocking.h \
	agent/consul/catalog.c agent/consul/catalog.h \
	agent/consul/client.c agent/consul/client.h \
	agent/consul/entry-watch.c agent/consul/entry-watch.h \
	agent/consul/entry-writer.c agent/consul/entry-writer.h

tests_unit_agent_test_SOURCES += \
	tests/unit/agent/consul/blocking-pace.c \
	tests/unit/agent/consul/blocking-wait.c
