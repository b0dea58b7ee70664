/* What the daemon and a job ask of each other. */
#pragma once

#include <ev.h>
#include <json-c/json.h>
#include <stdbool.h>

/* The shared parts, which outlive every job. */
struct job_context {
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
    struct names *names;
};

/* Takes over an explanation; see k8s/report/explanation.h. */
typedef void explain_done_fn(void *aux, json_object *explanation);

struct calls;

/* Each job defines one of these.  Only the first three members are required. */
struct job_class {
    const char *name;
    void *(*create)(const struct job_context *);
    void (*destroy)(void *job);

    /* The settings have changed, or whether the profiles are known. */
    void (*reconfigure)(void *job);

    /* False while it has not yet looked at everything.  Off, idle and standby count as synced. */
    bool (*synced)(const void *job);

    /* False while a rolling upgrade should not move on to the next node: /readyz. */
    bool (*ready)(const void *job);

    /* The array served at /v1/<name>. */
    json_object *(*list)(void *job);

    /* Adds its integers to the status's "counts", which are also exported as gauges. */
    void (*count)(const void *job, json_object *counts);

    /* "meshlet explain <explains> NS/NAME".  It may answer at once, or ask servers in 'calls'. */
    const char *explains;
    void (*explain)(void *job, const char *ns, const char *name, struct calls *calls,
                    explain_done_fn *, void *aux);
};
