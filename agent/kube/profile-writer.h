/* Puts writes to the three profile kinds through the shared queue.  They go on in a dry run, or a
 * profile that turned sync.dry_run on could never be undone. */
#pragma once

#include "agent/kube/informer.h"
#include "agent/runtime/queue.h"
#include "k8s/profiles/request.h"

/* By enum profile_kind. */
extern const struct kube_kind profile_kinds[];

struct profile_writer_spec {
    size_t concurrency;
    bool (*allowed)(void *aux, const char *key); /* May be NULL. */

    /* Gives the request for a key, or returns false if there is none any more. */
    bool (*begin)(void *aux, const char *key, struct profile_request *);

    /* 'overtaken' means that the object has changed, by this write or by one that it lost to, so
     * the watch is about to show it.  Otherwise the key is tried again. */
    void (*end)(void *aux, const char *key, bool overtaken);

    void (*error_changed)(void *aux);
    void *aux;
};

struct profile_writer *profile_writer_create(struct kube *, struct work_queue *,
                                             const struct profile_writer_spec *);
void profile_writer_destroy(struct profile_writer *);
void profile_writer_submit(struct profile_writer *, const char *key);

/* As worker_error(). */
const char *profile_writer_error(const struct profile_writer *, enum outcome);
