/* Brings Consul's config entries to what one job wants, and deletes those of the job's that it no
 * longer does.  It writes nothing unless the watch is current.
 *
 * The job works in rounds: it offers each batch that Consul lacks, and then ends the round. */
#pragma once

#include "agent/consul/entry-watch.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/queue.h"
#include "consul/entries/batch.h"

/* No callback may destroy the writer. */
struct entry_writer_spec {
    const char *job;
    struct work_queue *queue;
    struct problem_set *problem_set; /* Gets DeleteRefused, under the entry's key. */
    struct entry_watch *watch;

    /* Asked before each write and delete: whether the job leads, and its own caches are current. */
    bool (*allowed)(void *aux);

    /* The batch as it is wanted now, or NULL. */
    const struct entry_batch *(*batch)(void *aux, const char *id);

    /* entry_is_orphan(), and whatever else the job knows. */
    bool (*is_orphan)(void *aux, const struct config_entry *);

    /* A call has changed the cache.  The job may plan again at once: the next write waits. */
    void (*learned)(void *aux);

    /* A turn has ended, or an answer below has changed: time for another round, before long. */
    void (*changed)(void *aux);
    void *aux;
};

struct entry_writer *entry_writer_create(const struct entry_writer_spec *);
void entry_writer_destroy(struct entry_writer *);

/* 'diff_hash' is that of the batch's entry_progress; with 0 this does nothing. */
void entry_writer_offer(struct entry_writer *, const char *id, uint64_t diff_hash);

/* Forgets the batches that were not offered, and queues the orphans. */
void entry_writer_end_round(struct entry_writer *);

bool entry_writer_is_busy(const struct entry_writer *);

/* Why a call that will be retried has failed, or NULL.  Refusals are in the cache instead. */
const char *entry_writer_error(const struct entry_writer *);

/* NULL unless the token may write no entry at all: then why. */
const char *entry_writer_lockout(const struct entry_writer *);
