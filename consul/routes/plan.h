/* The compiler: Gateway API objects in, config entries and verdicts out.
 *
 * Every run decides everything afresh, over compact views.  What costs time is JSON, so an entry
 * whose ingredients have not changed is taken from the previous plan instead of being built. */
#pragma once

#include "consul/entries/batch.h"
#include "consul/routes/inputs.h"
#include "consul/routes/verdict.h"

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

    /* Why it has no entries: its own is someone else's, or those in Consul must stay as they are.
     */
    struct finding blocked;

    struct entry_batch batch; /* Borrows from the plan.  It waits while the catalog is asked. */

    struct warnings warnings;   /* A Gateway's own. */
    struct strlist virtual_ips; /* The cluster IPs that Consul must be told lead to it. */

    size_t index; /* Its place among the plan's parents. */
    struct plan_listener *listeners;
    size_t n_listeners;
};

/* It outlives its inputs. */
struct route_plan {
    struct dict entries;        /* struct config_entry, by key. */
    struct dict parents;        /* struct plan_parent, by id. */
    struct dict gateways;       /* The same parents, by their Gateway's key. */
    struct dict routes;         /* struct route_verdict, by key, for those with a parent of ours. */
    char *name_trouble;         /* Why it cannot be learnt who holds some name, or NULL. */
    struct dict kept;           /* The keys of entries that stay as Consul has them. */
    size_t charged_bytes;       /* What the budget expected the entries to take. */
    bool unfinished;            /* The build limit has left parents waiting: compile again. */
    struct finding unsupported; /* This Consul can take no routes at all. */
};

/* 'previous' may be NULL.  It saves time, and knows what a route that has outgrown its budget was
 * before; otherwise it never changes the result. */
struct route_plan *route_plan_compile(const struct route_inputs *,
                                      const struct route_plan *previous);
void route_plan_destroy(struct route_plan *);

/* True if this entry, which Consul has, can be deleted now. */
bool route_plan_drops(const struct route_plan *, const struct config_entry *,
                      const struct entry_cache *);
