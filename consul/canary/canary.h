/* Consul as a back end of Rollouts' routing: a resolver, a splitter, and a router for header steps.
 *
 * A subset is named for its side and its revision, so none ever moves to other pods: the resolver
 * gains one, one write of the splitter shifts the traffic, and the resolver drops the old one.  The
 * entries exist only while an update is under way.  At rest every instance gets traffic. */
#pragma once

#include "consul/entries/batch.h"
#include "consul/names/claim.h"
#include "k8s/argo/routing.h"

#define CANARY_MANAGER "meshlet-rollouts"

/* In 'passing', while stable has no pod: the instances that are of neither revision. */
#define CANARY_OTHERS "-"

/* What clients would get, as read from the servers. */
struct canary_sight {
    json_object *chain;   /* The reply of /v1/discovery-chain/<service>. */
    json_object *passing; /* By revision, the number of its passing instances. */
};

void canary_sight_clear(struct canary_sight *);

struct canary_inputs {
    const struct routing_inputs *routing;
    struct entry_owner owner;
    const struct entry_cache
        *cache; /* These two are NULL in a preview, which hopes for the best. */
    const struct canary_sight *sight;
    struct name_guard names;
    const char *consul_ns; /* NULL with Consul namespaces off. */
};

/* All zeroes wants nothing, and keeps nothing. */
struct canary_plan {
    struct routing routing; /* It has no writes. */
    struct strlist changes; /* What clients do not get yet. */
    struct entry_batch batch;
    bool keeps; /* The entries stay as they are, for a hold or a problem. */
};

struct canary_plan canary_plan_make(const struct canary_inputs *);
void canary_plan_clear(struct canary_plan *);

/* 'rollout' is the Rollout's key.  True if the entry is its own, and the plan would have it go. */
bool canary_drops(const struct canary_plan *, const char *rollout, const struct config_entry *);

/* True if the cache has an entry of this Rollout's. */
bool canary_has_entries(const struct entry_cache *, const char *rollout);

/* Selects a revision's instances, or with NULL all of the namespace's.  The caller frees it. */
char *canary_filter(const char *ns, const char *hash);

/* A preview_hook's 'route'.  'aux' is the JSON array that gets the entries. */
struct routing canary_preview(void *aux, const struct routing_inputs *, bool writes);
