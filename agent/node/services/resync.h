/* Lists the Consul agent's services and checks, which cannot be watched, into the table. */
#pragma once

#include "agent/job/job.h"
#include "consul/sync/instance-table.h"

/* 'listed' runs after each list or failure; 'differs' says that the table has changed. */
struct resync *resync_create(const struct job_context *, struct instance_table *,
                             void (*listed)(void *aux, bool differs), void *aux);
void resync_destroy(struct resync *);

/* Brings the next list forward, unless lists are failing. */
void resync_within(struct resync *, int64_t delay);

/* Consul has gone, or come back: what we listed before no longer counts. */
void resync_restart(struct resync *);

/* True if the table reflects this run of Consul. */
bool resync_is_current(const struct resync *);

/* Why lists are failing, or NULL. */
const char *resync_error(const struct resync *);
