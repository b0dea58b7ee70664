/* Leadership through Redis.  A lease saves duplicate work; it is not the safety, since Redis can
 * grant one twice.  Every leased write must also be conditional. */
#pragma once

#include <ev.h>

#include "agent/runtime/health.h"
#include "agent/runtime/hook.h"
#include "agent/settings/settings.h"

/* Returns NULL, and a message that the caller frees, if the settings cannot work.  An empty
 * redis.url and a server that is down are no error.  It owns the "redis" component. */
struct leases *leases_create(struct ev_loop *, const struct settings *, struct health *,
                             char **error);
void leases_destroy(struct leases *); /* After every lease_drop(). */

/* False if redis.url is empty: the leased jobs are off. */
bool leases_enabled(const struct leases *);

/* True once Redis has been unusable for a whole TTL: the time for emergency writes. */
bool leases_in_emergency(const struct leases *);

/* Run, with a NULL event, when that changes. */
struct hooks *leases_hooks(struct leases *);

/* Releases everything, tells the standbys, and calls 'done' within a short deadline. */
void leases_shut_down(struct leases *, void (*done)(void *aux), void *aux);

/* For /v1/leases. */
json_object *leases_to_json(const struct leases *);

/* Stands for a lease.  'changed' runs from the loop, never at once, when an answer below changes;
 * it may drop any lease. */
struct lease *lease_want(struct leases *, const char *name, void (*changed)(void *aux), void *aux);

/* Releases it if held, and stands no more.  Takes NULL. */
void lease_drop(struct lease *);

/* While not able (the job's servers are down, or in a dry run) we release it and do not try for
 * it.  A new lease is able. */
void lease_set_able(struct lease *, bool able);

/* Reads the clock, so it is right even after a freeze.  Ask before each write.  Takes NULL. */
bool lease_held(const struct lease *);

/* True once its key has had no expiry for a whole TTL: an emergency for this lease alone.  Takes
 * NULL. */
bool lease_is_stuck(const struct lease *);

/* The holder's node as last seen, or NULL. */
const char *lease_holder(const struct lease *);

/* True once Redis has said who holds it: until then a job cannot call itself standby. */
bool lease_decided(const struct lease *);
