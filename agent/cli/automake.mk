libagent_a_SOURCES += \
	agent/cli/ask.c agent/cli/ask.h \
	agent/cli/cluster-consul.c agent/cli/cluster-consul.h \
	agent/cli/cluster-kube.c agent/cli/cluster-kube.h \
	agent/cli/cluster-settings.c agent/cli/cluster-settings.h \
	agent/cli/cluster-status.c agent/cli/cluster-status.h \
	agent/cli/cluster.c agent/cli/cluster.h \
	agent/cli/command.c agent/cli/command.h \
	agent/cli/commands.c agent/cli/commands.h \
	agent/cli/completion.c \
	agent/cli/doctor.c \
	agent/cli/explain.c \
	agent/cli/imports.c \
	agent/cli/leases.c \
	agent/cli/oneshot.c agent/cli/oneshot.h \
	agent/cli/options.c agent/cli/options.h \
	agent/cli/plan-input.c agent/cli/plan-input.h \
	agent/cli/plan-notes.c \
	agent/cli/plan-templates.c \
	agent/cli/plan-text.c \
	agent/cli/plan.c agent/cli/plan.h \
	agent/cli/profiles.c \
	agent/cli/purge.c \
	agent/cli/reap-tokens.c \
	agent/cli/reasons.c \
	agent/cli/rollouts.c \
	agent/cli/routes.c \
	agent/cli/run.c \
	agent/cli/services.c \
	agent/cli/settings.c \
	agent/cli/status.c \
	agent/cli/table.c agent/cli/table.h \
	agent/cli/terminal.c agent/cli/terminal.h

tests_unit_agent_test_SOURCES += \
	tests/unit/agent/cli/plan-text.c \
	tests/unit/agent/cli/table.c
