libagent_a_SOURCES += \
	agent/cluster/profiles/leader.c agent/cluster/profiles/leader.h
