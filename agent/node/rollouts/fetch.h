/* One direct read of what a Rollout's routing is made from, for a node with no current cache of it:
 * in an emergency, while a watch fails, for the clean-up, and for "explain". */
#pragma once

#include "agent/kube/client.h"
#include "k8s/argo/budget.h"
#include "k8s/argo/routing.h"

/* An object that does not exist is no failure. */
struct fetch_failure {
    enum outcome outcome;
    char *message;
    int64_t retry_after;
    bool over_budget;
};

/* The arguments are valid until the fetch is destroyed, which the callback may do.  'failure' is
 * the first, or NULL.  A plain abort does without ReplicaSets and Services that cannot be
 * read. */
typedef void rollout_fetch_fn(void *aux, const struct routing_inputs *,
                              const struct fetch_failure *failure);

/* Never calls back at once. */
struct rollout_fetch *rollout_fetch_create(struct kube *, struct shared_budget *,
                                           const struct rollout *, rollout_fetch_fn *, void *aux);
void rollout_fetch_destroy(struct rollout_fetch *);
