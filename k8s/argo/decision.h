/* How much traffic the canary should have now.  docs/rollout-routing.md has the rules.
 *
 * A table, after Argo's own router, gives the aim.  But Argo can trust the order of its own acts,
 * and we see their results in any order.  So the weight goes from where it is towards that aim only
 * as far as each side selects the right pods, and enough of them.  These limits never move it the
 * other way, so they undo nothing that Argo has written. */
#pragma once

#include "k8s/argo/intent.h"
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
    RULE_INTENT, /* Argo's own number, from a TrafficIntent. */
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

/* The traffic as it stands.  It borrows from the back end's objects. */
struct split {
    int weight;      /* The canary's in the first route, or -1. */
    int least, most; /* The same, over all routes. */
    bool routed;     /* A managed route leads to the canary, whatever its weight. */

    /* What each side selects; NULL for every revision, or if that is not known. */
    const char *stable_hash, *canary_hash;
    bool stable_absent, canary_absent; /* The side's Service does not exist. */
    bool by_service;                   /* Argo points the sides.  Otherwise the back end does. */
};

/* It borrows from the Rollout and the intent. */
struct decision {
    const struct hold *hold; /* NULL to go ahead. */
    enum decision_rule rule; /* RULE_NONE if it held before the table; the rest is then unset. */
    const struct hold *left; /* Why a part of the aim is left for later, or NULL. */

    int weight;
    enum managed_action managed;
    bool passed_routes; /* The steps so far have managed routes, which the intent may not list. */
    const struct arm *arms;
    size_t n_arms;
    bool arms_live;
    bool dynamic;

    const char *stable_hash, *canary_hash;
    int64_t stable_available, canary_available; /* Pods with those hashes. */
    int spare; /* The weight that the available stable pods cannot take over. */

    bool awaits_scaling; /* It falls short of an intent until Argo has scaled a ReplicaSet. */
    bool unasked;        /* Stable is so short of pods for this aim that Argo calls no router. */
    bool in_transit;     /* A revision besides the stable one has pods, or is about to. */
    const char *stable_pin, *canary_pin; /* What to point each subset at; NULL to leave it. */
};

/* The holds that need only the Rollout; NULL if there is none. */
const struct hold *decision_early_hold(const struct rollout *);

/* Why the status may not describe the spec, or NULL. */
const struct hold *decision_doubt(const struct rollout *);

/* 'sets' holds struct replica_set, and is NULL if they are unknown.  With an 'intent', which may be
 * NULL, that gives the aim instead of the table. */
struct decision decision_make(const struct rollout *, const struct dict *sets, const struct split *,
                              const struct intent *);

/* True if it only takes traffic off the canary, and so may be applied without the lease. */
bool decision_is_emergency(const struct decision *);

const char *decision_rule_name(enum decision_rule);
const char *decision_rule_description(enum decision_rule);
