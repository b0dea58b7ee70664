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

/* At most what the edit's replayed routes cost, if modelled on this route with its arms. */
size_t managed_cost(const struct edit *, json_object *model, size_t arms_cost);

/* Sorts the http routes into two arrays.  One with a managed name is not the Rollout's if it lies
 * in another namespace's VirtualService, and serves others than the Rollout's namespace. */
void managed_find(const struct edit *, const struct selection *steered, json_object *ours,
                  json_object *others);
