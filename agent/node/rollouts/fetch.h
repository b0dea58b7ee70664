/* One direct read of what a Rollout's routing is made from, for a node that has no watches on it:
 * in an emergency, for the clean-up, and for "explain". */
#pragma once

#include "agent/kube/client.h"
#include "agent/runtime/calls.h"
#include "k8s/argo/routing.h"

/* All zeroes is empty.  It must not move while it runs. */
struct rollout_fetch {
    struct dict replica_sets, objects;

    /* The first failure, and what it was of.  An object that does not exist is none. */
    char *error;
    const char *failed;
    int error_status;

    struct rollout *rollout;
    struct probe *probes;
    struct calls calls;
    size_t pending;
    void (*done)(void *aux);
    void *aux;
};

/* 'done' runs from the loop, never at once, and may clear the readout. */
void rollout_fetch_start(struct rollout_fetch *, struct kube *, const struct rollout *,
                         void (*done)(void *aux), void *aux);

/* Valid until the readout is cleared. */
struct routing_inputs rollout_fetch_inputs(const struct rollout_fetch *);

/* Also ends one that is running. */
void rollout_fetch_clear(struct rollout_fetch *);
