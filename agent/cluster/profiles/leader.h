/* What the holder of the "profiles" lease does: watches profiles, Nodes, summaries and
 * NodeConfigurations, and carries out what the planner decides.  It lives only while it holds. */
#pragma once

#include "agent/lease/leases.h"

/* 'changed' is called when an answer below may have changed. */
struct profiles_leader *profiles_leader_create(struct agent *, const struct lease *,
                                               void (*changed)(void *aux), void *aux);
void profiles_leader_destroy(struct profiles_leader *);

bool profiles_leader_listed(const struct profiles_leader *);

/* True if, besides, it has nothing left to decide or write. */
bool profiles_leader_synced(const struct profiles_leader *);

/* What is failing, or NULL. */
const char *profiles_leader_error(const struct profiles_leader *);

/* True if the server denies us one of the watches, which another node may be allowed. */
bool profiles_leader_denied(const struct profiles_leader *);
