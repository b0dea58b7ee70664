/* Each node's settings, for a command that is far from the nodes' files: as the node's report gives
 * them; without one, the command's own and the node's profiles.  --set beats both. */
#pragma once

#include "agent/cli/command.h"
#include "k8s/fleet/fleet.h"

/* The arguments must outlive the result, and their settings must be known to load. */
struct cluster_settings *cluster_settings_create(const struct arguments *);
void cluster_settings_destroy(struct cluster_settings *);

/* 'member' may be NULL.  'version' is the Consul version to assume if nothing gives one.  The
 * result lives as long as the first argument. */
const struct settings *cluster_settings_of(struct cluster_settings *, const struct fleet *,
                                           const struct fleet_member *, struct consul_version);
