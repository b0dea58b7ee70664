libagent_a_SOURCES += \
	agent/job/candidate.c agent/job/candidate.h \
	agent/job/fitness.c agent/job/fitness.h \
	agent/job/job.h

tests_unit_agent_test_SOURCES += \
	tests/unit/agent/job/fitness.c
