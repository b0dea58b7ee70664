libagent_a_SOURCES += \
	agent/node/rollouts/explain.c \
	agent/node/rollouts/fetch.c agent/node/rollouts/fetch.h \
	agent/node/rollouts/job.c agent/node/rollouts/job.h \
	agent/node/rollouts/kinds.c agent/node/rollouts/kinds.h \
	agent/node/rollouts/reconcile.c \
	agent/node/rollouts/status.c \
	agent/node/rollouts/tracker.c \
	agent/node/rollouts/watches.c agent/node/rollouts/watches.h
