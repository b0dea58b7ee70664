/* Keeps the roster of each imported name current, within a fixed number of connections.
 *
 * Every roster comes from a plain read, so replies cannot overtake each other.  What differs is how
 * a feed learns that it is time for one:
 *
 * - The first so many have a blocking query each, which carries only the name's index.
 * - For the others, one blocking query for each datacenter follows its critical checks, and so
 *   tells at once whose health has changed.  Another, on its list of services, tells that some
 *   instance has come, gone or moved, but not whose.  So each of these feeds then asks for its
 *   index, as it also does every consul.resync. */
#pragma once

#include "agent/job/job.h"
#include "agent/runtime/hook.h"
#include "consul/import/roster.h"

#define IMPORT_JOB "imports"

/* Consul takes 200 connections from one address, and goes on counting a query that its client has
 * given up until it would have ended.  So a slot stays taken for that long, past a lost lease too;
 * and there are few enough to leave room for two quick restarts.  All zeroes is all free. */
#define FEED_SLOTS 48
struct feed_slots {
    int64_t free_at[FEED_SLOTS];
};

/* 'changed' hears that feeds_error() may have. */
struct feeds *feeds_create(const struct job_context *, struct feed_slots *,
                           void (*changed)(void *aux), void *aux);
void feeds_destroy(struct feeds *); /* After each feed is closed. */

/* Why the agent's own datacenter cannot be read, or NULL. */
const char *feeds_error(const struct feeds *);

/* Shares the feed with all who have it open.  The others may be NULL, but for 'name'. */
struct feed *feed_open(struct feeds *, const char *datacenter, const char *consul_ns,
                       const char *name);
void feed_close(struct feed *); /* Takes NULL. */

/* Run from the loop, with a NULL event, when an answer below has changed.  A hook closes no feed.
 */
struct hooks *feed_hooks(struct feed *);

/* The last one that could be trusted, or NULL before the first. */
const struct roster *feed_roster(const struct feed *);

/* Why that is not the whole of today's truth, or NULL. */
const char *feed_error(const struct feed *);
