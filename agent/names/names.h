/* Gets and records Consul names for every job, so that of two namespaces exactly one has a name.
 *
 * A job plans each of its units (a pod; all routes) between name_client_begin() and _end(), and
 * asks about every name that the unit uses, those in force too.  An answer comes from memory.  What
 * is not known yet is found out, and the unit is then told to plan again.  What a unit no longer
 * asks about is forgotten, so memory and requests follow what this agent runs. */
#pragma once

#include "agent/job/job.h"
#include "consul/names/claim.h"

/* It owns the "names" component.  The context must have its clients, and outlive the result. */
struct names *names_create(const struct job_context *);
void names_destroy(struct names *); /* After its clients.  Takes NULL. */

/* The settings have changed.  Call it before the jobs hear of that. */
void names_reconfigure(struct names *);

/* For the leader that audits the records; see records.h. */
struct name_records *names_records(const struct names *);

struct name_client_spec {
    /* Watch every record, so as to hear at once when a grant beats a route.  That grows with the
     * cluster, so it is only for the leader of a cluster-wide job. */
    bool follows_records;

    /* A verdict that this unit was given may have changed.  It runs from the loop, and may only
     * arrange for the unit to be planned later. */
    void (*changed)(void *aux, const char *unit);
    void *aux;
};

struct name_client *name_client_create(struct names *, const struct name_client_spec *);
void name_client_destroy(struct name_client *); /* Takes NULL. */

/* The guard to hand to a planner, valid for as long as the client.  Outside begin and end, as for
 * "meshlet explain", it answers from memory and starts nothing. */
struct name_guard name_client_guard(struct name_client *);

void name_client_begin(struct name_client *, const char *key);
void name_client_end(struct name_client *);

/* Drops the claims of a unit that is gone, or with NULL of all.  The records stay. */
void name_client_forget(struct name_client *, const char *key);

/* True while a unit waits for a verdict that should come soon: the job is not synced yet.  Each
 * such wait ends in a call of 'changed'. */
bool name_client_busy(const struct name_client *);
