/* Keeps a pod's TTL checks true to it, and fresh.  This pass follows the planner's decisions on the
 * instances, and can also run without them, so that a check is refreshed whatever else is paused.
 */
#pragma once

#include "consul/sync/plan.h"

/* What the check of one of the pod's instances should say. */
bool pod_health_is_passing(const struct sync_plan *, const struct sync_world *, const struct pod *,
                           const struct endpoints *, const struct instance *);

/* Adds to the plan for the pod 'key', whose endpoints these are. */
void pod_health_plan(struct sync_plan *, const struct sync_world *, const char *key,
                     const struct endpoints *);

/* A plan that only refreshes the checks whose TTL is running out.  It is not to be applied. */
struct sync_plan pod_health_refresh(const struct sync_world *, const char *key);
