libagent_a_SOURCES += \
	agent/cluster/names/auditor.c agent/cluster/names/auditor.h \
	agent/cluster/names/job.c agent/cluster/names/job.h
