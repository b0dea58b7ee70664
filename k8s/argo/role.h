/* What one node does for one Rollout.  It follows from the present state alone, so any role may
 * follow any other; these are the usual ways:
 *
 *              mode observe                    the lease is ours
 *   OBSERVER <------------- IDLE     STANDBY ------------------> LEADER
 *                           ^  |     ^ ^   | <------------------   |
 *                           |  '-----' |   |   the lease is lost   | the Rollout or its
 *                           | guard or |   | nobody can            | annotation is gone
 *                           |  drive   |   v hold it               v
 *                           |        EMERGENCY                  CLEANER
 *                           '--------------------------------------'
 *                                     its traces are removed
 */
#pragma once

#include "k8s/argo/rollout.h"

/* From ROLE_STANDBY on the node stands for the lease, and from ROLE_LEADER on it writes. */
enum rollout_role {
    ROLE_IDLE,     /* The Rollout is unknown, ignored or not routed. */
    ROLE_OBSERVER, /* Plans from watches, and takes no lease. */
    ROLE_STANDBY,  /* Watches only the Rollout. */
    ROLE_LEADER,
    ROLE_EMERGENCY, /* Reads now and then, and only ever takes traffic off the canary. */
    ROLE_CLEANER,
};

struct role_input {
    enum routing_mode mode;      /* The Rollout's; MODE_NONE if it is gone or not routed. */
    enum routing_mode node_mode; /* rollouts.mode, capped by a dry run. */
    bool left_traces;            /* We were its only writer, and have not cleaned up. */
    bool leads;
    bool leaderless; /* Nobody can hold the lease, and this node may help out. */
};

enum rollout_role role_choose(const struct role_input *);

/* As in /v1/rollouts. */
const char *role_name(enum rollout_role);
