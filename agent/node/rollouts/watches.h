/* Watches on what one Rollout's routing is made from: its ReplicaSets, and its Istio objects by
 * name.  Only its leader, or a node that observes it, has them. */
#pragma once

#include "agent/kube/client.h"
#include "istio/routing.h"

/* 'changed' may not destroy them. */
struct sources *sources_create(struct kube *, void (*changed)(void *aux), void *aux);
void sources_destroy(struct sources *);

/* Starts and stops watches to suit the Rollout. */
void sources_follow(struct sources *, const struct rollout *);

struct readiness {
    enum {
        SOURCES_READY,
        SOURCES_LISTING,
        SOURCES_NO_ISTIO,
        SOURCES_FORBIDDEN,
        SOURCES_UNREADABLE,
    } state;
    const char *what, *error; /* For the last two; valid until the loop runs again. */
};

struct readiness sources_readiness(const struct sources *);

/* For the Rollout that they follow, when they are ready. */
struct routing sources_plan(const struct sources *, const struct rollout *);

/* Takes in an object from a reply, so that the next plan need not wait for the watch. */
void sources_learn(struct sources *, const struct target *, json_object *);
