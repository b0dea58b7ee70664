/* From a Rollout and the objects that it names to the writes that are due, in a safe order. */
#pragma once

#include "k8s/argo/decision.h"

struct routing_inputs {
    const struct rollout *rollout;
    const struct dict *replica_sets; /* Of struct replica_set; other Rollouts' may be among them. */
    const struct dict *objects;      /* JSON by target_key().  One that is absent does not exist. */
};

/* An object may be written more than once; each write then builds on the one before. */
struct routing_write {
    const struct target *target;
    json_object *object; /* Whole. */
    struct strlist changes;
};

/* It borrows from the Rollout.  With a hold or a problem there are no writes. */
struct routing {
    struct decision decision;
    int live_weight; /* As the first selected route stands, or -1. */
    struct problems problems;
    struct routing_write *writes;
    size_t n_writes;
};

#define AUTO_ROUTING __attribute__((cleanup(routing_clear)))

/* Neither changes its inputs. */
struct routing routing_plan(const struct routing_inputs *);

/* Takes back what the annotation form has left in the objects.  'rollout' is as it last was. */
struct routing routing_clean_up(const struct routing_inputs *);

/* Appends each change, with the name of its object. */
void routing_changes(const struct routing *, struct strlist *);
void routing_clear(struct routing *);
