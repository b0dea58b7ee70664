/* All that exists only while this node holds the routes lease: the plan, and the parts that bring
 * Consul and the statuses to it. */
#pragma once

#include "agent/job/candidate.h"
#include "consul/routes/plan.h"

#define ROUTES_JOB "routes"

/* 'changed' runs when an answer below may have changed.  It may not destroy the leader. */
struct routes_leader *routes_leader_create(const struct job_context *, const struct candidate *,
                                           void (*changed)(void *aux), void *aux);
void routes_leader_destroy(struct routes_leader *);

/* NULL until everything has listed. */
const struct route_plan *routes_leader_plan(const struct routes_leader *);

bool routes_leader_is_synced(const struct routes_leader *);

/* Why it can do none of its work, so that another node had better; or NULL. */
const char *routes_leader_trouble(const struct routes_leader *);

/* That, or else why some of its work is failing; or NULL. */
const char *routes_leader_error(const struct routes_leader *);

/* The caller owns the rows.  Takes NULL. */
json_object *routes_leader_list(const struct routes_leader *);

/* Returns false, and adds nothing, while a cache is unknown. */
bool routes_leader_explain(const struct routes_leader *, json_object *explanation, const char *key);
