libagent_a_SOURCES += \
	agent/runtime/calls.c agent/runtime/calls.h \
	agent/runtime/clock.c agent/runtime/clock.h \
	agent/runtime/health.c agent/runtime/health.h \
	agent/runtime/hook.c agent/runtime/hook.h \
	agent/runtime/log.c agent/runtime/log.h \
	agent/runtime/metrics.c agent/runtime/metrics.h \
	agent/runtime/offers.c agent/runtime/offers.h \
	agent/runtime/problem-set.c agent/runtime/problem-set.h \
	agent/runtime/queue.c agent/runtime/queue.h \
	agent/runtime/timer.c agent/runtime/timer.h

tests_unit_agent_test_SOURCES += \
	tests/unit/agent/runtime/queue.c \
	tests/unit/agent/runtime/reporting.c
