libagent_a_SOURCES += \
	agent/node/services/changes.c agent/node/services/changes.h \
	agent/node/services/confirm.c agent/node/services/confirm.h \
	agent/node/services/explain.c agent/node/services/explain.h \
	agent/node/services/job.c agent/node/services/job.h \
	agent/node/services/listing.c agent/node/services/listing.h \
	agent/node/services/lookups.c agent/node/services/lookups.h \
	agent/node/services/reconcile.c agent/node/services/reconcile.h \
	agent/node/services/resync.c agent/node/services/resync.h \
	agent/node/services/yield.c agent/node/services/yield.h
