/* What every agent does: watches its own summaries, applies them live, answers them, and keeps its
 * NodeConfiguration.  It needs no lease.  It owns the settings' profiles.state. */
#pragma once

#include "agent/job/job.h"
#include "agent/kube/informer.h"

/* 'changed' is called when an answer below may have changed. */
struct profile_applier *profile_applier_create(const struct job_context *,
                                               void (*changed)(void *aux), void *aux);
void profile_applier_destroy(struct profile_applier *);

/* Another layer of the settings has changed, and with it perhaps a report or a source. */
void profile_applier_reconfigure(struct profile_applier *);

/* Whether the summaries and NodeConfigurations have been listed, or one of the kinds is not
 * served. */
bool profile_applier_listed(const struct profile_applier *);
bool profile_applier_missing(const struct profile_applier *);

bool profile_applier_synced(const struct profile_applier *);

struct cache_state profile_applier_caches(const struct profile_applier *);

/* Why a write keeps failing, or NULL. */
const char *profile_applier_write_error(const struct profile_applier *);

/* This node's summaries:
 * [{"profile", "summary", "mode", "tier", "applied", "reason", "message", "settings", "report"}] */
json_object *profile_applier_list(const struct profile_applier *);
