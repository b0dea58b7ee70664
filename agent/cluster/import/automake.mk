libagent_a_SOURCES += \
	agent/cluster/import/feeds.c agent/cluster/import/feeds.h \
	agent/cluster/import/importer.c agent/cluster/import/importer.h \
	agent/cluster/import/job.c agent/cluster/import/job.h
