/* Editing one Istio object for one Rollout: what the editors share.  They work in place on the
 * JSON, so that every field that is not ours survives, and note each change that they make; an
 * object with no change noted is as it was. */
#pragma once

#include "k8s/argo/decision.h"

/* What one pass over a Rollout's VirtualServices has taken on so far. */
struct edit_load {
    size_t routes, growth;
};

struct edit {
    const struct rollout *rollout;
    const struct decision *decision;
    const char *rule_host; /* The DestinationRule's; NULL when traffic is split by Service. */
    json_object *replayed; /* From replay_routes(). */

    const struct target *target;
    json_object *object;

    struct strlist *changes;
    struct problems *problems;
    const struct hold **hold;
    struct edit_load *load;
};

void edit_changed(const struct edit *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Files a problem on the Rollout; the message starts with the object's name. */
void edit_refuse(const struct edit *, enum reason, const char *format, ...) PRINTF_LIKE(3, 4);

/* True if the object is in another namespace than the Rollout. */
bool edit_is_elsewhere(const struct edit *);

const char *edit_annotation(const struct edit *, const char *key);

/* A NULL 'value' removes it. */
void edit_annotate(const struct edit *, const char *key, const char *value);
