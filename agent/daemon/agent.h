/* The running agent: the shared parts, and the jobs that use them. */
#pragma once

#include <ev.h>
#include <json-c/json.h>
#include <stdbool.h>

struct agent {
    struct ev_loop *loop;

    /* A reload changes these in place, so keep none of their strings past the current callback. */
    const struct settings *settings;
    struct config *config; /* The layers behind 'settings'. */

    struct health *health;
    struct problem_set *problem_set;
    struct metrics *metrics;
    struct work_queue *queue;

    struct kube *kube;
    struct local_watches *local;
    struct events *events;
    struct consul_client *consul;
    struct leases *leases;

    /* Set by the profiles job until it has read this node's summaries.  Until then 'settings' may
     * lack a layer, so nothing is written (UNREAD) or nothing is rewritten (UNREADABLE).  Call
     * agent_reconfigure() after changing it. */
    enum profiles_state {
        PROFILES_KNOWN,
        PROFILES_UNREAD,
        PROFILES_UNREADABLE
    } profiles;

    bool ready; /* Set by the services job: Consul has accepted the first sync. */

    struct job *jobs;
    size_t n_jobs;
};

/* Starts the shared parts and every job.  'config' must outlive the result.  Returns NULL, and a
 * message that the caller frees, if the settings cannot work. */
struct agent *agent_create(struct ev_loop *, struct config *, char **error);
void agent_destroy(struct agent *);

/* Gives up what other nodes would otherwise have to wait for, then calls 'done'. */
void agent_shut_down(struct agent *, void (*done)(void *aux), void *aux);

/* Every watch has listed, and every job has looked at everything. */
bool agent_synced(const struct agent *);

/* Tells the queue, the log and every job that the settings have changed. */
void agent_reconfigure(struct agent *);

/* Takes over an explanation: {"object", "synced", "summary", "steps": [{"check", "ok", "detail"}],
 * "advice": [strings]}. */
typedef void explain_done_fn(void *aux, json_object *explanation);

struct calls;

/* Each job defines one of these.  Only the first three members are required. */
struct job_class {
    const char *name;
    void *(*create)(struct agent *);
    void (*destroy)(void *job);

    void (*reconfigure)(void *job);

    /* False while it has not yet looked at everything.  Off, idle and standby count as synced. */
    bool (*synced)(const void *job);

    /* The array served at /v1/<name>. */
    json_object *(*list)(void *job);

    /* Adds its integers to the status's "counts", which are also exported as gauges. */
    void (*count)(const void *job, json_object *counts);

    /* "meshlet explain <explains> NS/NAME".  It may answer at once, or ask servers in 'calls'. */
    const char *explains;
    void (*explain)(void *job, const char *ns, const char *name, struct calls *calls,
                    explain_done_fn *, void *aux);
};

struct job {
    const struct job_class *type;
    void *state;
};
