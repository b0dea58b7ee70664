libagent_a_SOURCES += \
	agent/cluster/routes/catalog.c \
	agent/cluster/routes/job.c agent/cluster/routes/job.h \
	agent/cluster/routes/leader.c agent/cluster/routes/leader.h \
	agent/cluster/routes/reconcile.c \
	agent/cluster/routes/show.c \
	agent/cluster/routes/statuses.c
