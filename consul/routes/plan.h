/* The compiler: Gateway API objects in, config entries and verdicts out.
 *
 * Every run decides everything afresh, over compact views.  What costs time is JSON, so an entry
 * whose ingredients have not changed is taken from the previous plan instead of being built. */
#pragma once

#include "consul/entries/batch.h"
#include "consul/routes/inputs.h"
#include "k8s/gateway/finding.h"

struct plan_listener {
    char *name;
    struct finding accepted, resolved;
    bool conflicted;
    bool takes_routes;
    size_t n_routes;
};

/* A Gateway of ours, or a Consul name on which a route is accepted: the unit of writing. */
struct plan_parent {
    char *id;   /* Gateway/ns/name, or Service/ns/<Consul name>. */
    char *name; /* In Consul. */
    struct finding accepted;
    struct finding clash;     /* Its own entry is someone else's, so it has none. */
    struct entry_batch batch; /* Borrows from the plan.  It waits while the catalog is asked. */

    size_t index; /* Its place among the plan's parents. */
    struct plan_listener *listeners;
    size_t n_listeners;
};

/* What became of one of a route's parentRefs. */
struct attachment {
    char *ref;                        /* As JSON text. */
    char *label;                      /* Gateway/ns/name[/section] */
    const struct plan_parent *parent; /* NULL unless accepted. */
    struct finding accepted, resolved, rules;
    bool waiting;
    struct strlist hosts; /* hostname:port, on a Gateway. */
    struct strlist trace; /* One sentence for each rule, if the route is traced. */
};

struct route_verdict {
    struct attachment *attachments;
    size_t count;
};

/* It borrows nothing from its inputs. */
struct route_plan {
    struct dict entries;  /* struct config_entry, by key. */
    struct dict parents;  /* struct plan_parent, by id. */
    struct dict gateways; /* The same parents, by their Gateway's key. */
    struct dict routes;   /* struct route_verdict, by key, for those with a parent of ours. */
    struct dict names;    /* The keys of the catalog that were, or still have to be, consulted. */
    struct finding unsupported; /* This Consul can take no routes at all. */
};

/* 'previous' may be NULL.  It saves time, and never changes the result. */
struct route_plan *route_plan_compile(const struct route_inputs *,
                                      const struct route_plan *previous);
void route_plan_destroy(struct route_plan *);

/* True if the parent is ours to serve, whether or not it accepts the route. */
bool route_plan_owns(const struct route_plan *, const struct route_inputs *,
                     const struct parent_ref *);

/* True if this entry, which Consul has, can be deleted now. */
bool route_plan_drops(const struct route_plan *, const struct config_entry *,
                      const struct entry_cache *);
