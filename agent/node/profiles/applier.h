/* What every agent does: watches its own summaries, applies them live, answers them, and keeps its
 * NodeConfiguration.  It needs no lease.  It owns agent->profiles. */
#pragma once

#include "agent/daemon/agent.h"

/* 'changed' is called when an answer below may have changed. */
struct follower *follower_create(struct agent *, void (*changed)(void *aux), void *aux);
void follower_destroy(struct follower *);

/* Another layer of the settings has changed, and with it perhaps a report or a source. */
void follower_reconfigure(struct follower *);

/* Whether the summaries and NodeConfigurations have been listed, or one of the kinds is not
 * served. */
bool follower_listed(const struct follower *);
bool follower_missing(const struct follower *);

bool follower_synced(const struct follower *);

/* What is failing, or NULL.  The caller frees it. */
char *follower_error(const struct follower *);

/* This node's summaries:
 * [{"profile", "summary", "mode", "tier", "applied", "reason", "message", "settings", "report"}] */
json_object *follower_list(const struct follower *);
