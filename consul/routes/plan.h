/* The compiler: Gateway API objects in, config entries and verdicts out.
 *
 * Every run decides everything afresh, over compact views.  What costs time is JSON, so an entry
 * whose ingredients have not changed is taken from the previous plan instead of being built. */
#pragma once

#include "consul/api/version.h"
#include "consul/entries/cache.h"
#include "consul/names/names.h"
#include "k8s/gateway/view.h"

/* Who has instances of one name.  All zeroes means nobody. */
struct catalog_name {
    struct name_use all;
    struct name_use except_gateways;
};

void catalog_name_add(struct catalog_name *, json_object *catalog_item);
void catalog_name_clear(struct catalog_name *);

struct route_inputs {
    /* Views, by key. */
    const struct dict *classes, *gateways, *routes, *services, *namespaces;
    const struct dict *grants, *policies; /* Both of struct grant. */

    const char *cluster;
    struct consul_version version;
    bool mirrors_namespaces; /* Consul namespaces are mirrored, which routes cannot follow. */
    bool unmatched_to_parent;

    const struct entry_cache *entry_cache; /* NULL counts as empty. */
    const struct dict *catalog; /* struct catalog_name, by lower-case name; NULL skips the check. */

    const char *traced; /* The key of a route to explain, or NULL. */
};

/* Why a condition does not hold.  All zeroes means that it does. */
struct finding {
    const char *reason;
    char *message;
};

#define FOREIGN_REASON "ForeignEntry"
#define FOREIGN_MESSAGE "the config entry %s is someone else's, and meshlet never overwrites one"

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
    struct finding clash; /* Its own entry is someone else's, so it has none. */
    bool waiting;         /* On the catalog: its entries are a guess, to be kept but not written. */

    size_t index;                  /* Its place among the plan's parents. */
    struct config_entry **entries; /* Borrowed from the plan, in the order of writing. */
    size_t n_entries;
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
