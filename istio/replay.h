/* The header and mirror routes that a Rollout's steps have asked for so far. */
#pragma once

#include "k8s/argo/rollout.h"

/* Returns the routes, in the order of managedRoutes, as Istio writes them but without their
 * destinations: each has "name" and "match", and a mirror route has "mirrorPercentage".  The caller
 * owns the array.  A step that makes no sense is added to 'problems'. */
json_object *replay_routes(const struct rollout *, struct problems *);

/* True if some step, run yet or not, sets a mirror route of this name. */
bool replay_has_mirror(const struct rollout *, const char *name);
