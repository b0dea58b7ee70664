libagent_a_SOURCES += \
	agent/node/services/changes.c \
	agent/node/services/confirm.c \
	agent/node/services/explain.c \
	agent/node/services/job.c agent/node/services/job.h \
	agent/node/services/listing.c \
	agent/node/services/lookups.c \
	agent/node/services/reconcile.c \
	agent/node/services/resync.c \
	agent/node/services/state.h \
	agent/node/services/yield.c agent/node/services/yield.h
