libagent_a_SOURCES += \
	agent/cluster/routes/job.c agent/cluster/routes/job.h \
	agent/cluster/routes/leader.c agent/cluster/routes/leader.h \
	agent/cluster/routes/pod-watches.c agent/cluster/routes/pod-watches.h \
	agent/cluster/routes/status-writer.c agent/cluster/routes/status-writer.h \
	agent/cluster/routes/virtual-ips.c agent/cluster/routes/virtual-ips.h \
	agent/cluster/routes/watches.c agent/cluster/routes/watches.h
