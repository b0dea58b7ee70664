/* Which version of which route goes where: attaches routes to their parents, within the budget.
 *
 * What is in force is charged first, then edits to it, then new routes, each oldest first.  A route
 * that has outgrown the budget is served as it was before. */
#pragma once

#include "consul/routes/inputs.h"
#include "consul/routes/verdict.h"
#include "k8s/gateway/attach.h"

/* What to do about entries that cannot be made any more, as after a restart, when the version that
 * they were made from is gone. */
enum binding_keep {
    KEEP_NOTHING,
    KEEP_HOSTS,  /* Keep the routers of the landings that no other route has. */
    KEEP_PARENT, /* Leave all the parent's entries alone. */
};

/* One parentRef. */
struct binding {
    struct attachment *attachment;
    const struct parent_ref *ref;
    const struct httproute *route; /* The version to serve. */
    const char *ns;                /* The route's. */
    size_t rank;                   /* Lower is older. */
    const struct gateway *gateway; /* At most one of these two is set. */
    const struct service *service;
    struct landings landings;

    /* The limit that the present version passes, or NULL.  Then 'route' is an earlier one, or NULL.
     */
    char *excess;
    enum binding_keep keep;
    const struct httproute *published; /* The version in force, if we know it. */
};

struct bindings {
    struct binding *items; /* Oldest first. */
    size_t count;
    size_t charged_bytes;
};

/* Adds a struct route_verdict to 'verdicts' for each route that has a parent of ours, and fills in
 * whether it attaches.  'previous' has those of the last plan, and may be NULL. */
struct bindings bindings_make(const struct route_inputs *, const struct finding *unsupported,
                              const struct dict *previous, struct dict *verdicts);
void bindings_clear(struct bindings *);

/* True if the parent is ours to serve, whether or not it accepts the route. */
bool bindings_parent_is_ours(const struct route_inputs *, const struct parent_ref *);
