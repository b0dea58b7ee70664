/* What the holder of the "profiles" lease does: watches profiles, Nodes, summaries and
 * NodeConfigurations, and carries out what the planner decides.  It lives only while it holds. */
#pragma once

#include "agent/job/candidate.h"
#include "agent/kube/informer.h"

/* 'changed' is called when an answer below may have changed. */
struct profiles_leader *profiles_leader_create(const struct job_context *, const struct candidate *,
                                               void (*changed)(void *aux), void *aux);
void profiles_leader_destroy(struct profiles_leader *);

struct cache_state profiles_leader_caches(const struct profiles_leader *);

/* True if it has listed, and has nothing left to decide or write. */
bool profiles_leader_synced(const struct profiles_leader *);

/* As worker_error(). */
const char *profiles_leader_write_error(const struct profiles_leader *, enum outcome);
