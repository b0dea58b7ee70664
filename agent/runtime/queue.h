/* The write queue, which owns ordering, retries and dry run for every job.
 *
 * It holds keys, not requests.  When a key's turn comes its job decides what to write from the
 * state of that moment, so a stale decision is never sent and a burst of changes is one write.  A
 * key runs once at a time, which keeps its calls in order. */
#pragma once

#include <ev.h>

#include "agent/runtime/calls.h"
#include "agent/runtime/metrics.h"
#include "k8s/util/mem.h"
#include "k8s/util/outcome.h"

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

    /* Each may be NULL, and runs from the loop. */
    void (*drained)(void *aux);        /* Nothing is pending any more. */
    void (*errors_changed)(void *aux); /* An answer of worker_error() may have changed. */
    void *aux;
};

struct worker *worker_create(struct work_queue *, const struct worker_spec *);
void worker_destroy(struct worker *);

/* Asks for a turn, never at once, because something has changed.  So a key that is backing off runs
 * now, and one that is running runs again as soon as it ends, even if it fails.  Urgent keys go
 * ahead of the rest. */
void worker_submit(struct worker *, const char *key);
void worker_submit_urgent(struct worker *, const char *key);

/* Asks for a turn although nothing is known to have changed, as after a list.  A key that has
 * failed keeps its backoff, and its Retry-After. */
void worker_revisit(struct worker *, const char *key);

/* What work_fail() last recorded of a key, until a turn of that key ends in WORK_DONE. */
struct work_error {
    enum outcome outcome; /* OUTCOME_OK if there is none. */
    const char *message;  /* Valid until that key's next turn ends. */
};

struct work_error worker_key_error(const struct worker *, const char *key);

/* The message of the oldest that has this outcome, or with OUTCOME_OK any outcome; else NULL. */
const char *worker_error(const struct worker *, enum outcome);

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

/* Ends a turn in which a call has failed, and records why.  A final outcome is WORK_REFUSED, and
 * any other WORK_FAILED; either waits at least 'retry_after' ms. */
void work_fail(struct work_item *, enum outcome, int64_t retry_after, const char *format, ...)
    PRINTF_LIKE(4, 5);
