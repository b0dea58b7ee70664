/* The Kubernetes half of a snapshot, read with a person's credentials.  These calls block. */
#pragma once

#include <ev.h>

#include "agent/cli/command.h"
#include "consul/doctor/snapshot.h"

/* Credentials that cannot be had are no error: each reading then says that it was skipped. */
struct cluster_kube *cluster_kube_create(struct ev_loop *, const struct arguments *,
                                         const struct settings *);
void cluster_kube_destroy(struct cluster_kube *);

/* The context's namespace, else "default". */
const char *cluster_kube_namespace(const struct cluster_kube *);

/* Lists the agents, and unless 'agents_only' all else that the snapshot covers.  Returns false if
 * the credentials were refused and new ones have been got, so that another try may do better. */
bool cluster_kube_read(struct cluster_kube *, struct snapshot *, bool agents_only);
