libagent_a_SOURCES += \
	agent/settings/checks.c agent/settings/checks.h \
	agent/settings/config.c agent/settings/config.h \
	agent/settings/ini.c \
	agent/settings/keys.c agent/settings/keys.h \
	agent/settings/layer.c agent/settings/layer.h \
	agent/settings/redis-url.c agent/settings/redis-url.h \
	agent/settings/settings.h \
	agent/settings/table.c

tests_unit_agent_test_SOURCES += \
	tests/unit/agent/settings/redis-url.c \
	tests/unit/agent/settings/settings.c
