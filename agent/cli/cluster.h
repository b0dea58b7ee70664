/* For the commands that ask the cluster, and no agent.  They only read, and these calls block. */
#pragma once

#include "agent/cli/command.h"
#include "agent/cli/terminal.h"
#include "consul/doctor/snapshot.h"

/* Returns NULL after printing what is wrong with the settings. */
struct cluster_reader *cluster_open(const struct arguments *);
void cluster_close(struct cluster_reader *); /* After its snapshots. */

/* That of -n, else of the kubeconfig's context. */
const char *cluster_namespace(const struct cluster_reader *);

/* Only the agents. */
struct snapshot *cluster_look_at_agents(struct cluster_reader *);

/* All about these namespaces, or with none about all; 'service' may be NULL.  Both must outlive
 * the result. */
struct snapshot *cluster_look(struct cluster_reader *, const struct strlist *namespaces,
                              const char *service);

/* Appends an array of sentences under the heading "Skipped", unless it is empty. */
void cluster_put_skipped(struct text *, const struct terminal *, json_object *skipped);
