/* The write queue, which owns ordering, retries and dry run for every job.
 *
 * It holds keys, not requests.  When a key's turn comes its job decides what to write from the
 * state of that moment, so a stale decision is never sent and a burst of changes is one write.  A
 * key runs once at a time, which keeps its calls in order. */
#pragma once

#include <ev.h>

#include "agent/runtime/calls.h"
#include "agent/runtime/metrics.h"

struct work_queue *work_queue_create(struct ev_loop *, struct metrics *);
void work_queue_destroy(struct work_queue *); /* After its writers. */
void work_queue_set_dry_run(struct work_queue *, bool);

/* Keys that are waiting, running or to be retried; not those that were refused. */
size_t work_queue_pending(const struct work_queue *);

/* One turn of one key. */
struct work_item {
    const char *key;
    void *aux;          /* The writer's. */
    struct calls calls; /* For this turn's requests; cancelled when it ends. */

    /* The job's own state for this turn.  'release', if set, gets 'data' when the turn ends. */
    void *data;
    void (*release)(void *data);
};

enum work_outcome {
    WORK_DONE,    /* Nothing is left to do. */
    WORK_MORE,    /* Made progress, or lost a conditional write: run again, ahead of bulk work. */
    WORK_FAILED,  /* Run again after a backoff. */
    WORK_REFUSED, /* The server will not take it: retry slowly, and do not count it as pending. */
};

struct worker_spec {
    const char *job;
    size_t concurrency; /* An urgent key may use one more. */
    bool despite_dry_run;

    /* Starts a turn, which ends when it calls work_finish(), at once or later.  It also runs in a
     * dry run, so that the job can show what it would do. */
    void (*run)(struct work_item *);

    /* If set, part of work_allowed(): where a leased job checks its lease. */
    bool (*allowed)(void *aux, const char *key);

    void (*drained)(void *aux); /* If set, called when nothing is pending any more. */
    void *aux;
};

struct worker *worker_create(struct work_queue *, const struct worker_spec *);
void worker_destroy(struct worker *);

/* Asks for a turn, never at once.  A key that is running runs again; one that is backing off runs
 * now.  Urgent keys go ahead of the rest. */
void worker_submit(struct worker *, const char *key);
void worker_submit_urgent(struct worker *, const char *key);

/* Forgets a key, or with NULL all of them, and ends a running turn without its callbacks. */
void worker_cancel(struct worker *, const char *key);
size_t worker_pending(const struct worker *);

/* Ask before each request that writes.  If false, finish with WORK_DONE. */
bool work_allowed(const struct work_item *);

/* Lets this turn go on without counting against the writer's concurrency: for one that waits on
 * another server than its writer's.  Only so many turns can; the rest keep their place. */
void work_step_aside(struct work_item *);

/* Call when a server has accepted a write; it feeds the latency histogram. */
void work_accepted(struct work_item *);

/* Ends the turn; 'write' is not valid afterwards. */
void work_finish(struct work_item *, enum work_outcome);

/* As WORK_FAILED, but waits at least 'delay' ms, for a Retry-After. */
void work_retry_after(struct work_item *, int64_t delay);
