/* Private to the services job.
 *
 *   job.c      when the job may act, and its status
 *   changes.c  which pods a Kubernetes event concerns
 *   turn.c     one pod's turn in the write queue: plan, call Consul, take in the reply
 *   confirm.c  the live reads that come before a removal
 *   lookups.c  the reads of Consul's servers that come before a registration
 *   resync.c   listing Consul
 *   listing.c  /v1/services
 *   explain.c  meshlet explain pod
 */
#pragma once

#include "agent/job/job.h"
#include "agent/runtime/hook.h"
#include "agent/runtime/queue.h"
#include "agent/runtime/timer.h"
#include "consul/sync/sync.h"
#include "k8s/util/backoff.h"

#define SERVICES_JOB "services"

/* Kept while a pod exists or has instances. */
struct pod_state {
    struct services *services;
    char *key;
    struct timer wake;
    char *lookup; /* The one that it waits for, or NULL. */

    struct strlist ended;        /* UIDs that a watch has shown to be deleted or finished. */
    struct strlist confirmed;    /* Removals that live reads have borne out since the last event. */
    unsigned events;             /* Counts them, so that a read can tell that it was overtaken. */
    struct problems unconfirmed; /* Why a removal is stuck. */
};

struct resync {
    struct timer timer;
    struct calls calls;
    struct rng rng;
    struct backoff backoff;
    char *checks; /* The first of the two replies. */
    bool again;
    bool current; /* The registry reflects this run of Consul. */
    char *error;
};

struct services {
    const struct job_context *context;
    struct component *component;
    struct worker *worker; /* By pod. */
    struct worker *reader; /* By lookup. */
    struct yield *yield;
    struct hook local_hook, consul_hook;

    struct instance_table table;
    struct server_cache server_cache;
    struct resync resync;
    struct dict pods;    /* key -> struct pod_state */
    struct dict lookups; /* key -> struct server_lookup */
    struct dict waiting; /* Keys of pods that want an ID which another has. */

    bool started;  /* The caches have been whole enough once. */
    bool active;   /* Turns may plan. */
    bool swept;    /* Every pod has had a turn since it became active. */
    bool ready;    /* Consul has accepted the first sync. */
    bool accepted; /* Consul has taken a write of ours. */
};

/* job.c */
struct pod_state *services_pod(struct services *, const char *key);
void services_forget_pod(struct services *, const char *key);
void services_submit_all(struct services *);

/* Call when an input to 'active' or to the status may have changed. */
void services_review(struct services *);
bool services_yielding(const struct services *);

/* changes.c */
void changes_take(void *job, const void *local_event);

/* turn.c */
void pod_reconcile(struct work_item *);

/* confirm.c */
bool confirm_is_done(const struct pod_state *, const struct instance *);
void confirm_start(struct work_item *, const struct instance *); /* Ends the turn. */

/* lookups.c */
void lookups_init(struct services *, void (*drained)(void *services));
void lookups_clear(struct services *);

/* Has the read made, and the pod planned again after it.  Returns why it last failed, or NULL. */
const char *lookups_join(struct pod_state *, const struct agent_call *);

/* resync.c */
void resync_init(struct services *);
void resync_clear(struct resync *);
void resync_within(struct services *, int64_t delay);

/* Consul has gone, or come back: what we listed before no longer counts. */
void resync_restart(struct services *);

/* explain.c */
void explain_pod(void *job, const char *ns, const char *name, struct calls *, explain_done_fn *,
                 void *aux);

/* listing.c */
json_object *listing_build(void *job);
void listing_count(const void *job, json_object *counts);
