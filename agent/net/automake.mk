libagent_a_SOURCES += \
	agent/net/file.c agent/net/file.h \
	agent/net/http.c agent/net/http.h \
	agent/net/idle-close-watch.c agent/net/idle-close-watch.h \
	agent/net/listener.c agent/net/listener.h \
	agent/net/lookup.c agent/net/lookup.h \
	agent/net/multi.c agent/net/multi.h \
	agent/net/server.c agent/net/server.h \
	agent/net/target.c agent/net/target.h

tests_unit_agent_test_SOURCES += \
	tests/unit/agent/net/server.c
