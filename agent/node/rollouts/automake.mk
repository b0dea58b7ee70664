libagent_a_SOURCES += \
	agent/node/rollouts/answer.c agent/node/rollouts/answer.h \
	agent/node/rollouts/explain.c agent/node/rollouts/explain.h \
	agent/node/rollouts/fetch.c agent/node/rollouts/fetch.h \
	agent/node/rollouts/job.c agent/node/rollouts/job.h \
	agent/node/rollouts/kinds.c agent/node/rollouts/kinds.h \
	agent/node/rollouts/mesh.c agent/node/rollouts/mesh.h \
	agent/node/rollouts/options.c agent/node/rollouts/options.h \
	agent/node/rollouts/reconcile.c agent/node/rollouts/reconcile.h \
	agent/node/rollouts/tracker.c agent/node/rollouts/tracker.h \
	agent/node/rollouts/watches.c agent/node/rollouts/watches.h
