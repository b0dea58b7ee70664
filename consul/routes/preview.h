/* What an agent would write to an empty Consul: the routes part of "meshlet plan". */
#pragma once

#include "consul/routes/plan.h"

/* Views that were loaded from manifests.  All zeroes is empty. */
struct route_manifests {
    struct dict classes, gateways, routes, grants, policies, services, namespaces;
    struct dict pods; /* For each namespace, its pods and their census. */
};

/* Keeps a view of the object, in place of any of the same name.  Returns false for kinds that
 * routes have no use for. */
bool route_manifests_load(struct route_manifests *, json_object *);
void route_manifests_clear(struct route_manifests *);

/* Inputs that borrow these views, for a current and empty Consul. */
struct route_inputs route_manifests_inputs(struct route_manifests *);

/* Appends the config entries to the array 'entries', in an order in which Consul takes them,
 * and a note for each route that has no parent of ours.  If the inputs do not say whose its
 * parent is, a Service that it lacks is a problem all the same. */
void preview_routes(const struct route_inputs *, json_object *entries, struct problems *,
                    struct strlist *notes);
