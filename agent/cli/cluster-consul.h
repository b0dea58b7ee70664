/* The Consul half of a snapshot, read through any one agent or server.  These calls block. */
#pragma once

#include <ev.h>

#include "agent/cli/command.h"
#include "consul/doctor/snapshot.h"

/* 'config' has the address and the token, and 'agents' the partition and the use of namespaces.  A
 * Consul that cannot be used is no error: each reading then says that it was skipped. */
struct cluster_consul *cluster_consul_create(struct ev_loop *, const struct arguments *,
                                             const struct config *, const struct settings *agents);
void cluster_consul_destroy(struct cluster_consul *);

/* All zeroes if it is not known. */
struct consul_version cluster_consul_version(const struct cluster_consul *);

/* Call once the snapshot has its Kubernetes half. */
void cluster_consul_read(struct cluster_consul *, struct snapshot *);
