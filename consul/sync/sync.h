/* Desired against actual, one pod at a time: which call to Consul comes next.
 *
 * Planning a pod looks only at that pod, so one event costs the same on a full node as on an empty
 * one.  Pods meet only over IDs, and settle that through claims in the registry: plan them oldest
 * first when several are new.  The caller makes the call, passes its reply to
 * agent_call_take_reply(), and plans again, until there is no step. */
#pragma once

#include "consul/registration/options.h"
#include "consul/sync/agent-call.h"
#include "k8s/objects/node-cache.h"

struct sync_world {
    const struct node_cache *cache;
    const struct sync_options *options;
    struct instance_table *table;      /* Planning claims IDs here, and drops claims. */
    struct server_cache *server_cache; /* NULL skips the checks that need a live Consul. */

    const char *token_hash; /* Of our token, or NULL. */
    int64_t now;
    int64_t resync;

    bool yielding;             /* Leave all mesh and legacy pods alone. */
    bool no_adding;            /* Register nothing new. */
    bool no_rewrites;          /* Change nothing of a live pod's instances but their health. */
    bool namespace_unreadable; /* The pod's Namespace is past the size limits. */

    /* True if the cluster's word on this Pod (when 'service' is NULL) or on the endpoints of this
     * Service cannot be relied on.  Unknown is not absent.  May be NULL. */
    bool (*is_unknown)(void *aux, const char *ns, const char *pod, const char *service);
    void *aux;
};

struct sync_plan {
    struct agent_call call;
    struct problems problems;
    int64_t wake_at; /* Plan again by then, or NEVER. */
    bool waiting;    /* Plan again when another pod has moved: it has the ID that we want. */
};

#define AUTO_PLAN __attribute__((cleanup(sync_plan_clear)))

/* 'key' may name a pod that is gone. */
struct sync_plan sync_plan_pod(const struct sync_world *, const char *key);
void sync_plan_clear(struct sync_plan *);

/* True for our instances, and for those of consul-k8s that the settings have us adopt. */
bool sync_owns(const struct sync_options *, const struct instance *);
