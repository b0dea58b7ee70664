/* The write queue, which owns ordering, retries and dry run for every job.
 *
 * It holds keys, not requests.  When a key's turn comes its job decides what to write from the
 * state of that moment, so a stale decision is never sent and a burst of changes is one write.  A
 * key runs once at a time, which keeps its calls in order. */
#pragma once

#include <ev.h>

#include "agent/runtime/calls.h"
#include "agent/runtime/metrics.h"

struct queue *queue_create(struct ev_loop *, struct metrics *);
void queue_destroy(struct queue *); /* After its writers. */
void queue_set_dry_run(struct queue *, bool);

/* Keys that are waiting, running or to be retried; not those that were refused. */
size_t queue_pending(const struct queue *);

/* One turn of one key. */
struct write {
    const char *key;
    void *aux;          /* The writer's. */
    struct calls calls; /* For this turn's requests; cancelled when it ends. */

    /* The job's own state for this turn.  'release', if set, gets 'data' when the turn ends. */
    void *data;
    void (*release)(void *data);
};

enum write_outcome {
    WRITE_DONE,    /* Nothing is left to do. */
    WRITE_MORE,    /* Made progress, or lost a conditional write: run again, ahead of bulk work. */
    WRITE_FAILED,  /* Run again after a backoff. */
    WRITE_REFUSED, /* The server will not take it: retry slowly, and do not count it as pending. */
};

struct writer_spec {
    const char *job;
    size_t concurrency; /* An urgent key may use one more. */
    bool despite_dry_run;

    /* Starts a turn, which ends when it calls write_finish(), at once or later.  It also runs in a
     * dry run, so that the job can show what it would do. */
    void (*run)(struct write *);

    /* If set, part of write_allowed(): where a leased job checks its lease. */
    bool (*allowed)(void *aux, const char *key);

    void (*drained)(void *aux); /* If set, called when nothing is pending any more. */
    void *aux;
};

struct writer *writer_create(struct queue *, const struct writer_spec *);
void writer_destroy(struct writer *);

/* Asks for a turn, never at once.  A key that is running runs again; one that is backing off runs
 * now.  Urgent keys go ahead of the rest. */
void writer_submit(struct writer *, const char *key);
void writer_submit_urgent(struct writer *, const char *key);

/* Forgets a key, or with NULL all of them, and ends a running turn without its callbacks. */
void writer_cancel(struct writer *, const char *key);
size_t writer_pending(const struct writer *);

/* Ask before each request that writes.  If false, finish with WRITE_DONE. */
bool write_allowed(const struct write *);

/* Lets this turn go on without counting against the writer's concurrency: for one that waits on
 * another server than its writer's.  Only so many turns can; the rest keep their place. */
void write_step_aside(struct write *);

/* Call when a server has accepted a write; it feeds the latency histogram. */
void write_accepted(struct write *);

/* Ends the turn; 'write' is not valid afterwards. */
void write_finish(struct write *, enum write_outcome);

/* As WRITE_FAILED, but waits at least 'delay' ms, for a Retry-After. */
void write_retry_after(struct write *, int64_t delay);
