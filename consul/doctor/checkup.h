/* What one pod should have in Consul, beside what it has.
 *
 * The agents' own planner is started from the pod's instances in the catalog, and played to its end
 * against a Consul that accepts everything.  So there are no rules here to keep in step: a held
 * instance, or one from before its namespace was denied, counts just as it does for the agent. */
#pragma once

#include "consul/doctor/snapshot.h"
#include "consul/sync/plan.h"

struct checkup {
    const struct pod *pod;
    struct dict actual;            /* struct catalog_entry, by ID */
    const struct instance *wanted; /* The first; follow 'next_of_pod'. */
    struct sync_plan plan;         /* The last one: its findings, reason and problems. */

    struct sync_world world;
    struct instance_table *table;
};

#define AUTO_CHECKUP __attribute__((cleanup(checkup_clear)))

struct checkup checkup_run(const struct snapshot *, const struct pod *);
void checkup_clear(struct checkup *);

/* True if the instance was registered for this very pod, which may be NULL, and that still runs. */
bool checkup_is_of(const struct snapshot *, const struct catalog_entry *, const struct pod *);

/* What "meshlet explain pod" would say once all that were written.  The caller owns it. */
json_object *checkup_explain(const struct checkup *);

/* Adds the catalog_copy_key() of each name that a covered pod should have instances of.  The values
 * are the names as written, for the caller to free. */
void checkup_names(const struct snapshot *, struct dict *names);
