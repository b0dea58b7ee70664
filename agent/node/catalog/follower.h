/* Holds the services job's work against what Consul's clients are told.  It owns the "catalog"
 * component, the readiness gates, and the removal of what only the catalog has. */
#pragma once

#include "agent/node/catalog/sides.h"

/* Copies the source, and calls none of it at once. */
struct catalog_follower *catalog_follower_create(const struct job_context *,
                                                 const struct catalog_source *);
void catalog_follower_destroy(struct catalog_follower *);

/* This pod's instances may have changed; with NULL, anything in the source or the
 * settings.  Cheap, and calls nothing at once. */
void catalog_follower_touch(struct catalog_follower *, const char *pod_key);

/* Clients are told what the agent holds, or the token may not look. */
bool catalog_follower_synced(const struct catalog_follower *);

/* Consul's servers do not hear this node, so its agent may be slow to answer. */
bool catalog_follower_outage(const struct catalog_follower *);

void catalog_follower_count(const struct catalog_follower *, json_object *counts);

/* Takes over a pod's concluded explanation, adds the catalog's word and the gate's, and passes it
 * on.  That may be at once, or after a moment in 'calls' if a change is on its way. */
void catalog_follower_explain(const struct catalog_follower *, const char *pod_key,
                              json_object *explanation, struct calls *, explain_done_fn *,
                              void *aux);
