bin_PROGRAMS = meshlet
meshlet_SOURCES = agent/main.c
meshlet_LDADD = $(AGENT_LIBS)

include agent/cli/automake.mk
include agent/cluster/import/automake.mk
include agent/cluster/names/automake.mk
include agent/cluster/profiles/automake.mk
include agent/cluster/routes/automake.mk
include agent/consul/automake.mk
include agent/daemon/automake.mk
include agent/job/automake.mk
include agent/kube/automake.mk
include agent/lease/automake.mk
include agent/names/automake.mk
include agent/net/automake.mk
include agent/node/catalog/automake.mk
include agent/node/profiles/automake.mk
include agent/node/rollouts/automake.mk
include agent/node/services/automake.mk
include agent/runtime/automake.mk
include agent/settings/automake.mk
