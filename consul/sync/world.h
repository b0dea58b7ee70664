/* Everything that a plan for one pod rests on.  Planning changes none of it. */
#pragma once

#include "consul/names/claim.h"
#include "consul/registration/options.h"
#include "consul/sync/instance-table.h"
#include "consul/sync/server-cache.h"
#include "k8s/objects/node-cache.h"

struct sync_world {
    const struct node_cache *cache;
    const struct sync_options *options;
    const struct instance_table *table;
    const struct server_cache *server_cache; /* NULL skips the checks that need a live Consul. */
    struct name_guard names;

    const char *token_hash; /* Of our token, or NULL. */
    int64_t now;
    int64_t resync;

    bool dry_run;     /* Only for what is shown: it is the caller who holds writes back. */
    bool yielding;    /* Register no mesh pod, and touch only what is ours. */
    bool no_adding;   /* Register nothing new. */
    bool no_rewrites; /* Change nothing of a live pod's instances but their health. */

    /* Of the pod's namespace. */
    bool services_unlisted;
    bool service_unreadable;   /* A Service or EndpointSlice is past the size limits. */
    bool namespace_unreadable; /* The Namespace is. */

    /* True if the cluster's word on this Pod (when 'service' is NULL) or on the endpoints of this
     * Service cannot be relied on.  Unknown is not absent.  May be NULL. */
    bool (*is_unknown)(void *aux, const char *ns, const char *pod, const char *service);
    void *aux;
};

/* True if the settings let a pod of this namespace be newly registered. */
bool world_in_scope(const struct sync_world *, const char *ns, bool mesh);

bool world_pod_is_unknown(const struct sync_world *, const struct instance *);
bool world_service_is_unknown(const struct sync_world *, const struct instance *);

/* True for our instances, and for those of consul-k8s that the settings have us adopt. */
bool world_owns(const struct sync_world *, const struct instance *);

/* That, or it is a legacy pod's and has our check. */
bool world_tends(const struct sync_world *, const struct instance *);

/* The running pod that the instance stands for, or NULL. */
const struct pod *world_pod_of(const struct sync_world *, const struct instance *);

/* True if this is the instance that a legacy pod has registered for itself. */
bool world_is_self_registered(const struct instance *, const struct pod *);

/* Where an instance stands, as users are told. */
enum instance_standing {
    STANDING_REGISTERED,
    STANDING_PENDING,
    STANDING_HELD,
    STANDING_DRY_RUN,
    STANDING_REFUSED,
    STANDING_YIELDING,
};

enum instance_standing world_standing(const struct sync_world *, const struct instance *);
