/* What the holder of the "profiles" lease does: watches profiles, Nodes, summaries and
 * NodeConfigurations, and carries out what the planner decides.  It lives only while it holds. */
#pragma once

#include "agent/lease/leases.h"

/* 'changed' is called when an answer below may have changed. */
struct leader *leader_create(struct agent *, const struct lease *, void (*changed)(void *aux),
                             void *aux);
void leader_destroy(struct leader *);

bool leader_listed(const struct leader *);

/* True if, besides, it has nothing left to decide or write. */
bool leader_synced(const struct leader *);

/* What is failing, or NULL. */
const char *leader_error(const struct leader *);

/* True if the server denies us one of the watches, which another node may be allowed. */
bool leader_denied(const struct leader *);
