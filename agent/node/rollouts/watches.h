/* Watches on what one Rollout's routing is made from: its ReplicaSets, and its Istio objects and
 * Services by name.  Only its leader, or a node that observes it, has them. */
#pragma once

#include "agent/kube/informer.h"
#include "k8s/argo/budget.h"
#include "k8s/argo/routing.h"

/* What the watches of all Rollouts take, by the Rollout's namespace. */
struct watch_budgets {
    struct shared_budget count, memory;
    struct shared_budget lists; /* Those under way, each of which buffers a whole object. */
};

/* 'changed' may not destroy them. */
struct rollout_watches *rollout_watches_create(struct kube *, struct watch_budgets *,
                                               const char *ns, void (*changed)(void *aux),
                                               void *aux);
void rollout_watches_destroy(struct rollout_watches *);

/* Starts and stops watches to suit the Rollout. */
void rollout_watches_follow(struct rollout_watches *, const struct rollout *);

void rollout_watches_add_state(const struct rollout_watches *, struct cache_state *);

/* Why there is nothing to plan from though no watch fails, if so.  Valid until the loop runs. */
struct hold rollout_watches_hold(const struct rollout_watches *);

/* True if a watch has yet to be started by rollout_watches_follow(), which no event will prompt. */
bool rollout_watches_are_queued(const struct rollout_watches *);

/* True if that is for want of room that other Rollouts have taken. */
bool rollout_watches_are_crowded_out(const struct rollout_watches *);

/* For the Rollout that they follow, when they are current and there is no hold.  Valid until the
 * next call of any of these functions. */
struct routing_inputs rollout_watches_inputs(struct rollout_watches *, const struct rollout *);

/* Takes in an object from a reply, so that the next plan need not wait for the watch. */
void rollout_watches_learn(struct rollout_watches *, const struct target *, json_object *);
