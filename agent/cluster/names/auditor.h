/* The leader's work on every ConsulName: it looks for outsiders in the catalog, and sweeps away the
 * holders that are gone.  Each write holds only for the version that it was decided on. */
#pragma once

#include "agent/job/candidate.h"
#include "agent/kube/informer.h"

#define NAME_AUDIT_JOB "name-audit"

/* With a NULL candidate it writes with no lease.  'changed' runs from the loop when an answer below
 * may have changed, and must not destroy it. */
struct auditor *auditor_create(const struct job_context *, const struct candidate *,
                               void (*changed)(void *aux), void *aux);
void auditor_destroy(struct auditor *); /* Takes NULL. */

struct cache_state auditor_caches(const struct auditor *);
bool auditor_synced(const struct auditor *);

/* The oldest failure of a write with this outcome, or with OUTCOME_OK of any; else NULL. */
const char *auditor_write_error(const struct auditor *, enum outcome);

/* Why the catalog could not be read for some name at its last turn, or NULL. */
const char *auditor_catalog_error(const struct auditor *);

size_t auditor_count(const struct auditor *);
size_t auditor_count_shared(const struct auditor *);
