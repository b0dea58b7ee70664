/* Reads that Consul's servers must answer: the mesh gateway mode, and a namespace.
 * Without a leader each takes many seconds, so they are no part of a pod's work, where they would
 * hold up health changes.  The pods that ask the same question share one read. */
#pragma once

#include "agent/job/job.h"
#include "consul/sync/agent-call.h"

struct lookups_spec {
    const char *job;
    struct server_cache *cache; /* Takes the answers. */

    void (*answered)(void *aux, const char *pod_key);
    void (*drained)(void *aux);
    void *aux;
};

struct lookups *lookups_create(const struct job_context *, const struct lookups_spec *);
void lookups_destroy(struct lookups *);

/* Has the read made, in place of any that the pod waited for. */
void lookups_join(struct lookups *, const char *pod_key, const struct agent_call *);
void lookups_leave(struct lookups *, const char *pod_key);

bool lookups_busy(const struct lookups *);
