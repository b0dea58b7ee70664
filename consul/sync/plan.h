/* What the planner has decided for one pod: the call that comes next, where each instance stands,
 * and why.  Nothing has changed until the caller applies it. */
#pragma once

#include "consul/sync/agent-call.h"
#include "consul/sync/world.h"

/* Of the calls that a pod needs, the first in this order is made. */
enum call_rank {
    RANK_CRITICAL,    /* Stop traffic first. */
    RANK_REFRESH,     /* A TTL runs out, whatever else is failing. */
    RANK_REMOVE_GONE, /* A former pod's check must not pass for the new one's. */
    RANK_SERVICE,
    RANK_PROXY,
    RANK_HEALTH,      /* Let traffic in only once the address is right. */
    RANK_REMOVE_LIVE, /* After whatever replaces it is there. */
    RANK_READ,        /* Servers may be slow or down; the agent's own work does not wait. */
    RANK_NONE,
};

/* What the planner has found on a pod's way into Consul; diagnosis.c has the words. */
enum finding_code {
    FOUND_NOTHING,

    FOUND_IN_SCOPE,
    FOUND_SYSTEM_NAMESPACE,
    FOUND_DENIED_NAMESPACE,
    FOUND_UNLISTED_NAMESPACE,

    FOUND_PLAIN,
    FOUND_MESH,
    FOUND_LEGACY,
    FOUND_NOT_INJECTED,
    FOUND_PLAIN_OFF,
    FOUND_MESH_OFF,
    FOUND_YIELDING,

    FOUND_ADDRESS,
    FOUND_FINISHED,
    FOUND_NO_ADDRESS,

    FOUND_SERVICES_UNLISTED,
    FOUND_SERVICE_UNREADABLE,
    FOUND_NO_SERVICE,
    FOUND_SERVICE, /* This and the next six are about one Service. */
    FOUND_SERVICE_SHARED,
    FOUND_SERVICE_IGNORED,
    FOUND_NOT_OPTED_IN,
    FOUND_OPTED_OUT,
    FOUND_NOT_THE_ONE,
    FOUND_NOT_LISTED,

    /* Only as a plan's reason. */
    FOUND_PROBLEM,
    FOUND_TERMINATING,
    FOUND_NOT_SELF_REGISTERED,
    FOUND_STILL_READING,

    /* Only as a plan's health, from the least to the most worth telling. */
    FOUND_READY,
    FOUND_PUBLISHED,
    FOUND_CHECK_STILL_PASSING,
    FOUND_UNREADY,
    FOUND_PUBLISHED_STILL_CRITICAL,
    FOUND_CHECK_STILL_CRITICAL,
    FOUND_DRAINING,
};

struct pod_finding {
    enum finding_code code;
    bool obstacle;
    const char *service; /* Borrowed from the cache; or NULL. */
};

/* What becomes of one ID. */
struct instance_fate {
    enum instance_state state;
    bool dropped;           /* Instead: we forget it. */
    struct instance *claim; /* To put in the table, or NULL. */

    const char *service;      /* The Service that wants it, borrowed from the cache; or NULL. */
    enum readiness_seen seen; /* To add to its history. */
    unsigned writes;          /* The kinds that are still wanted: other refusals are forgotten. */
};

struct sync_plan {
    struct agent_call call;
    enum call_rank rank;
    int64_t wake_at; /* Plan again by then, or NEVER. */
    bool waiting;    /* Plan again when another pod has moved: it has the ID that we want. */

    bool endpoints_unknown;       /* They were over the budget, and have not been worked out. */
    struct instance_usage growth; /* Of its namespace, by the registrations admitted so far. */

    struct dict fates; /* ID -> struct instance_fate */

    struct pod_finding *findings;
    size_t n_findings;
    enum finding_code reason; /* The first obstacle, or FOUND_NOTHING. */
    enum finding_code health; /* FOUND_NOTHING if it has no check of ours. */
    struct problems problems;
};

#define SYNC_PLAN_EMPTY ((struct sync_plan){.rank = RANK_NONE, .wake_at = NEVER})
#define AUTO_PLAN __attribute__((cleanup(sync_plan_clear)))

/* Records the plan's claims and states, before anything else changes. */
void sync_plan_apply(struct sync_plan *, struct instance_table *);
void sync_plan_clear(struct sync_plan *);

/* For the planner. */

void sync_plan_wake(struct sync_plan *, int64_t when);
void sync_plan_find(struct sync_plan *, enum finding_code, bool obstacle, const char *service);

/* The pod's endpoints, which the caller clears; none if they are over the budget. */
struct endpoints sync_plan_endpoints(struct sync_plan *, const struct sync_world *,
                                     const struct pod *);

/* The instance of this ID as it will be once the plan is applied, or NULL. */
const struct instance *sync_plan_instance(const struct sync_plan *, const struct sync_world *,
                                          const char *id);

/* Its fate, which starts as no change. */
struct instance_fate *sync_plan_fate(struct sync_plan *, const struct instance *);

/* Claims the ID of 'wanted', unless that has been registered already.  Takes 'wanted' over. */
struct instance_fate *sync_plan_claim(struct sync_plan *, const struct sync_world *,
                                      struct instance *wanted);

/* Takes the call over, and keeps it if it is the most pressing so far.  Returns false if Consul has
 * lately refused that very call. */
bool sync_plan_offer(struct sync_plan *, const struct sync_world *, enum call_rank,
                     struct agent_call);
