/* A TrafficIntent: what Argo wants for a Rollout, as the plugin has written it down, and our
 * answer. Argo goes on only once the answer is Applied or AwaitingPods. */
#pragma once

#include "k8s/argo/rollout.h"

#define INTENT_API_VERSION "meshlet.io/v1alpha1"

/* All zeroes if there is none.  The rest borrows from 'object'. */
struct intent {
    json_object *object;
    const char *stable_hash; /* Empty in a first deployment. */
    const char *canary_hash;
    int weight;
    struct arm *arms;
    size_t n_arms;
};

/* One that an earlier Rollout of this name has left counts as none.  'object' may be NULL. */
struct intent intent_read(const struct rollout *, json_object *object, struct problems *);
void intent_clear(struct intent *);

/* True if Argo has turned to another revision since it asked.  It says so in the status first. */
bool intent_is_outdated(const struct intent *, const struct rollout *);

/* True if it is fit for a label, a subset's name and a filter. */
bool intent_hash_is_valid(const char *);

struct intent_answer {
    enum reason reason; /* Why it is not applied, if so. */
    const char *message;
    bool passing; /* That is trouble of our own, which does not undo an earlier Applied. */

    /* As they are in force; NULL and -1 if unknown.  The canary is "" if none has traffic. */
    const char *stable_hash, *canary_hash;
    int weight;
};

/* The merge patch that makes the status say so, for this version only; NULL if it does already. */
json_object *intent_status_patch(json_object *object, const struct intent_answer *,
                                 int64_t wall_now);

/* Its condition Applied, or NULL if there is none about the present spec. */
json_object *intent_condition(json_object *object);
