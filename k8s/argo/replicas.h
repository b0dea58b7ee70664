/* A view of a ReplicaSet, and which of them are a Rollout's. */
#pragma once

#include "k8s/argo/rollout.h"
#include "k8s/util/dict.h"

struct replica_set {
    char *ns;
    char *hash;
    char *owner, *owner_uid; /* Its controller, if that is a Rollout. */
    int64_t wanted;          /* spec.replicas */
    int64_t present;         /* status.replicas */
    int64_t available;
    int64_t created;
};

extern const struct view_class replica_set_view;

/* The Rollout's own ReplicaSet with this hash among the values of 'sets', or NULL.  Takes NULL. */
const struct replica_set *replica_set_find(const struct dict *sets, const struct rollout *,
                                           const char *hash);

/* True if a revision other than this one has an available pod, or is to have one.  Takes NULL. */
bool replica_set_others_run(const struct dict *sets, const struct rollout *, const char *hash);

/* A label selector that covers the Rollout's ReplicaSets.  The caller frees it. */
char *replica_set_selector(const struct rollout *);
