/* From a Rollout and the objects that it names to the writes that are due.  What the traffic should
 * be is decided here; a back end knows how its objects say so, and in which order to write them. */
#pragma once

#include "k8s/argo/decision.h"

struct routing_inputs {
    const struct rollout *rollout;
    const struct dict *replica_sets; /* Of struct replica_set, others' too.  NULL if unknown. */
    const struct dict *objects;      /* JSON by target_key().  One that is absent does not exist. */
    bool foresee; /* Where the plugin has written no intent, take what it would write. */
};

/* An object may be written more than once; each write then builds on the one before. */
struct routing_write {
    const struct target *target;
    json_object *object; /* Whole. */
    struct strlist changes;
};

/* It borrows from the Rollout.  With a hold or a problem there are no writes. */
struct routing {
    struct intent intent;
    bool stands_in; /* For the plugin: the decision is from the status, not from the intent. */
    struct decision decision;
    char *live_stable;     /* The revision that the stable side selects now, or NULL. */
    char *live_canary;     /* The canary that has traffic now: "" if none has, NULL if unknown. */
    int live_weight;       /* As the back end has it now, or -1. */
    json_object *replayed; /* From replay_routes(); NULL unless the decision wants them. */
    struct problems problems;
    struct routing_write *writes;
    size_t n_writes;
};

#define AUTO_ROUTING __attribute__((cleanup(routing_clear)))

/* None of these changes its inputs. */
struct routing_backend {
    bool (*edits)(json_object *manifest);                /* True for the kinds that it writes. */
    struct split (*read)(const struct routing_inputs *); /* Not what Services select. */

    /* These add the writes, or a problem or a hold: to carry out the decision, or to leave no
     * trace. */
    void (*apply)(const struct routing_inputs *, struct routing *);
    void (*clean_up)(const struct routing_inputs *, struct routing *);
};

/* All but the writes, for a back end that makes its own. */
struct routing routing_decide(const struct routing_inputs *, const struct split *);

struct routing routing_plan(const struct routing_backend *, const struct routing_inputs *);

/* Takes back what the annotation form has left in the objects.  'rollout' is as it last was. */
struct routing routing_clean_up(const struct routing_backend *, const struct routing_inputs *);

/* Drops the writes if another back end has problems, which it takes on, or has yet to tell. */
void routing_stop(struct routing *, const struct problems *, bool undecided);

/* For back ends: the object as the writes so far leave it, or NULL. */
json_object *routing_latest(const struct routing *, const struct routing_inputs *,
                            const struct target *);

/* For back ends: takes over a write, and drops it if it has no changes. */
void routing_add_write(struct routing *, struct routing_write);

/* Appends each change, with the name of its object. */
void routing_changes(const struct routing *, struct strlist *);

/* Differs when the writes do, or the versions that they build on. */
uint64_t routing_hash(const struct routing *);
void routing_clear(struct routing *);
