libagent_a_SOURCES += \
	agent/node/profiles/applier.c agent/node/profiles/applier.h
