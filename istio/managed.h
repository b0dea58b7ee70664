/* The header and mirror routes that a Rollout owns in a VirtualService.
 *
 * Beside Argo they are just as Argo writes them, or the two would fight: ahead of all other routes,
 * and with nothing but the step's matches.  As the only writer we make each a narrowed copy of a
 * steered route, right ahead of it, so that it takes no request that is not the Rollout's. */
#pragma once

#include "istio/select.h"

/* Makes 'replayed', from replay_routes() or NULL for none, the Rollout's only managed routes.
 * Without a steered http route, none is added. */
void managed_set(const struct edit *, json_object *replayed, const struct selection *steered);

/* False if a route with a managed name is in another namespace's VirtualService and serves others
 * than the Rollout's namespace. */
bool managed_may_touch(const struct edit *, json_object *route, const struct selection *steered);
