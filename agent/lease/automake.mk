libagent_a_SOURCES += \
	agent/lease/fsm.c agent/lease/fsm.h \
	agent/lease/leases.c agent/lease/leases.h \
	agent/lease/redis-client.c agent/lease/redis-client.h \
	agent/lease/redis-conn.c agent/lease/redis-conn.h \
	agent/lease/redis-tls.c agent/lease/redis-tls.h \
	agent/lease/script.c agent/lease/script.h

tests_unit_agent_test_SOURCES += \
	tests/unit/agent/lease/fsm.c
