/* The leader's work: keeps the EndpointSlices of each importing Service in step with its feed.
 * Each write holds only for the version that it was decided on. */
#pragma once

#include "agent/cluster/import/feeds.h"
#include "agent/job/candidate.h"
#include "agent/kube/informer.h"

/* 'changed' runs from the loop when an answer below may have changed, and must not destroy it. */
struct importer *importer_create(const struct job_context *, const struct candidate *,
                                 struct feed_slots *, void (*changed)(void *aux), void *aux);
void importer_destroy(struct importer *); /* Takes NULL. */

struct cache_state importer_caches(const struct importer *);
bool importer_synced(const struct importer *);

/* Why it may write no slice at all, or NULL. */
const char *importer_lockout(const struct importer *);

/* What else keeps failing that is not one Service's own problem, or NULL. */
const char *importer_error(const struct importer *);

/* A row for each import, by what its slices say now.  The caller owns the array.  Takes NULL. */
json_object *importer_list(const struct importer *);

/* The sums of those rows.  Takes NULL. */
struct import_counts {
    int64_t imports, empty; /* The latter have no ready endpoint. */
    int64_t endpoints, ready;
};
struct import_counts importer_count(const struct importer *);
