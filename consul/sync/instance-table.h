/* What the Consul agent holds, as last listed and as changed by our writes since; and the IDs that
 * we have given to pods.  An instance of ours that vanishes stays here as absent, which is how a
 * pod keeps its ID and its last good registration when Consul comes back empty. */
#pragma once

#include "consul/sync/instance.h"
#include "k8s/util/dict.h"

/* All zeroes is empty. */
struct instance_table {
    struct dict instances; /* ID -> struct instance */
    struct dict pods;      /* pod key -> its first instance */

    struct dict written; /* IDs written since the current list was asked for. */
    uint64_t listed;     /* A hash of the last list, or 0 if there have been writes since. */
};

void instance_table_clear(struct instance_table *);

struct instance *instance_table_get(const struct instance_table *, const char *id);

/* The first of a pod's instances; follow 'next_of_pod'. */
struct instance *instance_table_of_pod(const struct instance_table *, const char *pod_key);

/* Takes 'instance' over.  It inherits the memory of one that it replaces for the same pod. */
void instance_table_put(struct instance_table *, struct instance *);

/* Takes the instance out, and returns it (or NULL) for the caller to destroy. */
struct instance *instance_table_take(struct instance_table *, const char *id);

/* A list and a write may cross.  Call the first when asking for a list, and the second when a write
 * ends; the list then does not overrule what the write did. */
void instance_table_expect_list(struct instance_table *);
void instance_table_note_write(struct instance_table *, const char *id);

enum instance_table_change {
    INSTANCE_TABLE_SAME,
    INSTANCE_TABLE_CHANGED,
    INSTANCE_TABLE_MALFORMED, /* Nothing was taken in. */
};

/* Takes in the replies of /v1/agent/services and /v1/agent/checks. */
enum instance_table_change instance_table_take_list(struct instance_table *, const char *services,
                                                    const char *checks, bool consul_namespaces);
