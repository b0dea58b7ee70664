libagent_a_SOURCES += \
	agent/daemon/absent-job.c agent/daemon/absent-job.h \
	agent/daemon/agent.c agent/daemon/agent.h \
	agent/daemon/api.c agent/daemon/api.h \
	agent/daemon/node-reporter.c agent/daemon/node-reporter.h \
	agent/daemon/profiles-job.c agent/daemon/profiles-job.h \
	agent/daemon/reload.c agent/daemon/reload.h \
	agent/daemon/report.c agent/daemon/report.h
