/* What a Rollout steers: by its trafficRouting.istio, the annotation of the same shape, or the
 * plugin's configuration. */
#pragma once

#include "k8s/json/js.h"

#define KIND_SERVICE "Service"
#define KIND_TRAFFIC_INTENT "TrafficIntent"
#define KIND_VIRTUAL_SERVICE "VirtualService"
#define KIND_DESTINATION_RULE "DestinationRule"

/* The most of anything that a Rollout may list, or a route may hold.  Tenants write both, and the
 * work of planning grows with the product of such lengths. */
#define ROUTING_MAX_ITEMS 64

/* One object.  The selectors are for a VirtualService; each may be empty. */
struct target {
    const char *kind;
    char *ns, *name;
    char *key; /* target_key() */

    struct strlist routes;
    json_object *tls, *tcp;
};

/* All zeroes is empty. */
struct router {
    struct target *targets; /* Each VirtualService once, then the DestinationRule. */
    size_t n_targets;

    const struct target *rule; /* NULL when traffic is split by Service. */
    char *stable_subset, *canary_subset;
    struct strlist extra_subsets;

    char *consul_service; /* The plugin's, or NULL. */
    json_object *steps;   /* The annotation's: an object of steps, by index. */
};

/* These return NULL, or why the input will not do, which the caller frees; the router is then left
 * empty.  'ns' is the Rollout's. */
char *router_from_spec(struct router *, json_object *istio, const char *ns);
char *router_from_plugin(struct router *, json_object *config, const char *ns);
char *router_from_annotation(struct router *, const char *text, const char *ns);

/* The same for the annotation's steps, which are apart because an abort needs none of them. */
char *router_check_steps(const struct router *);
void router_clear(struct router *);

bool target_name_is_valid(const char *);
struct target target_make(const char *kind, const char *ns, const char *name);
void target_clear(struct target *);

/* "VirtualService shop/cart", which the caller frees. */
char *target_key(const char *kind, const char *ns, const char *name);
