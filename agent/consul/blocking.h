/* Follows one of Consul's answers by blocking queries, paced (blocking-pace.h), and through any
 * failure for as long as it lives.  Create it once the client is ready. */
#pragma once

#include "agent/consul/client.h"
#include "k8s/util/outcome.h"

/* No callback may destroy the query. */
struct blocking_spec {
    const char *path; /* With any query of its own, already escaped. */
    const char *ns;   /* May be NULL. */
    size_t max_body;
    bool stale;         /* Any server may answer, with or without a leader. */
    int64_t least_rest; /* For an answer that costs the servers more than its size shows. */
    int64_t least_cost; /* As in blocking-pace.h. */

    /* If set, runs just before each request. */
    void (*asking)(void *aux);

    /* Gets each answer; 'changed' is false if it repeats the last one that was taken.  Returns
     * NULL, or a constant that says what is wrong with it. */
    const char *(*take)(void *aux, const char *body, size_t length, bool changed);

    /* If set, runs after each answer and each failure, once the functions below tell of it. */
    void (*state_changed)(void *aux);
    void *aux;
};

/* Copies the spec.  The first request is made from the loop. */
struct blocking_query *blocking_query_create(struct ev_loop *, struct consul_client *,
                                             const struct blocking_spec *);
void blocking_query_destroy(struct blocking_query *); /* Takes NULL. */

/* Has the answer read afresh without waiting for a change, though not before a rest or a backoff
 * is over.  The callbacks may call it. */
void blocking_query_refresh(struct blocking_query *);

/* For whoever knows that the servers are back: ends a backoff, though not a Retry-After. */
void blocking_query_retry(struct blocking_query *);

/* Shortens the present rest, for a change that something is waiting for. */
void blocking_query_hurry(struct blocking_query *);

/* The latest time at which the answer is known to have held: now, but during a rest its start. */
int64_t blocking_query_known_at(const struct blocking_query *);

/* An answer has been taken, and no request has failed since.  Takes NULL. */
bool blocking_query_is_current(const struct blocking_query *);

/* Why the last request failed, what that means, and for how many ms they have been failing; else
 * NULL, OUTCOME_OK and 0. */
const char *blocking_query_error(const struct blocking_query *);
enum outcome blocking_query_outcome(const struct blocking_query *);
int64_t blocking_query_outage(const struct blocking_query *);
