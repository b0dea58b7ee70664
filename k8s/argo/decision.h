/* How much traffic the canary should have now.  docs/rollouts.md has the table. */
#pragma once

#include "k8s/argo/replicas.h"

/* The rows of the table; the first that matches decides. */
enum decision_rule {
    RULE_NONE,
    RULE_ROLLING_BACK,
    RULE_PROMOTED,
    RULE_ABORTED,
    RULE_NO_CANARY,
    RULE_PROMOTING,
    RULE_NO_STEPS,
    RULE_SCALING,
    RULE_STEP,
    RULE_STEPS_DONE,
};

enum managed_action {
    MANAGED_UNTOUCHED,
    MANAGED_REMOVED,
    MANAGED_REPLAYED,
};

/* Why nothing is written for now.  A hold is not a problem. */
struct hold {
    enum reason reason;
    const char *detail;
};

/* It borrows from the Rollout. */
struct decision {
    const struct hold *hold; /* NULL to go ahead. */
    enum decision_rule rule; /* RULE_NONE if it held before the table; the rest is then unset. */

    int weight;
    enum managed_action managed;
    bool arms_live;
    bool dynamic;

    const char *stable_hash, *canary_hash;
    int64_t stable_available, canary_available; /* Pods with those hashes. */
    int spare; /* The weight that the available stable pods cannot take over. */
};

/* The holds that need only the Rollout; NULL if there is none. */
const struct hold *decision_early_hold(const struct rollout *);

/* 'sets' holds struct replica_set, and is NULL if they are unknown.  'previous' is the canary's
 * last weight, or -1. */
struct decision decision_make(const struct rollout *, const struct dict *sets, int previous);

/* True if it only takes traffic off the canary, and so may be applied without the lease. */
bool decision_is_emergency(const struct decision *);

const char *decision_rule_name(enum decision_rule);
const char *decision_rule_description(enum decision_rule);
