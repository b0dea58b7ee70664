/* Private to the sync*.c files. */
#pragma once

#include "consul/registration/registration.h"
#include "consul/sync/sync.h"

/* Of the steps that a pod needs, the first in this order is taken. */
enum rank {
    RANK_CRITICAL,    /* Stop traffic first. */
    RANK_REMOVE_GONE, /* A former pod's check must not pass for the new one's. */
    RANK_SERVICE,
    RANK_PROXY,
    RANK_HEALTH,      /* Let traffic in only once the address is right. */
    RANK_REMOVE_LIVE, /* After whatever replaces it is there. */
    RANK_READ,        /* Servers may be slow or down; the agent's own work does not wait. */
    RANK_NONE,
};

struct pod_planner {
    const struct sync_world *world;
    const struct sync_options *options;
    const char *key;
    const struct pod *pod; /* NULL if gone. */
    struct endpoints endpoints;

    struct strlist settled;       /* IDs that need no more thought. */
    struct strlist held_ids;      /* Service IDs, and */
    struct strlist held_services; /* Kubernetes Services, whose instances stay as they are. */

    struct sync_plan plan;
    enum rank rank;
};

/* sync-offer.c: the steps. */

void planner_wake(struct pod_planner *, int64_t when);

/* Each takes 'body' over, and returns false if Consul has lately refused that very step. */
bool offer_call(struct pod_planner *, enum rank, enum agent_call_type, const char *id,
                const char *subject, const char *consul_ns, json_object *body);
bool offer_registration(struct pod_planner *, const struct instance *, json_object *body);

/* Adds what we note in Consul beyond the registration itself. */
void stamp_body(const struct pod_planner *, json_object *body);
void stamp_check(const struct pod_planner *, json_object *check, bool with_token_hash);

/* What the health of an instance follows when no registration says so.  May be NULL. */
const struct endpoint *planner_endpoint(const struct pod_planner *, struct instance *);

/* Keeps the TTL check true to the pod, and fresh. */
void offer_health(struct pod_planner *, struct instance *, const struct endpoint *);
void offer_critical(struct pod_planner *, const struct instance *);
void offer_removal(struct pod_planner *, struct instance *, enum rank);

/* sync-admit.c: whether a registration may be made. */

bool planner_in_scope(const struct pod_planner *, bool mesh);
bool planner_is_unknown(const struct pod_planner *, const struct instance *, const char *service);
bool instance_is_of(const struct instance *, const struct pod *);

/* Gives the registration its ID.  Returns false, with any problem filed, if it must not be written
 * now. */
bool admit(struct pod_planner *, struct registration *);

/* Reserves the ID of 'body' for this pod.  Takes 'wanted' over, and returns what the registry has.
 */
struct instance *claim(struct pod_planner *, struct instance *wanted);

/* sync-legacy.c */
void legacy_want(struct pod_planner *, const struct registration *);
void legacy_settle(struct pod_planner *, struct instance *);
