/* The header and mirror routes that a Rollout's steps have asked for so far. */
#pragma once

#include "k8s/argo/intent.h"

/* Returns the routes, in the order of managedRoutes, in Argo's words: each has a "name" and a list
 * "match" of {method, path, headers}, and a mirror route has a "percentage".  The caller owns the
 * array.  A step that makes no sense is added to 'problems'.  With 'steps', those up to the
 * status's have run.  An intent, which may be NULL, says which others have. */
json_object *replay_routes(const struct rollout *, bool steps, const struct intent *,
                           struct problems *);

/* Adds the problems of all its steps, run yet or not. */
void replay_check(const struct rollout *, struct problems *);

/* True if some step, run yet or not, sets a mirror route of this name. */
bool replay_has_mirror(const struct rollout *, const char *name);
