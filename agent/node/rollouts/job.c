#include "agent/node/rollouts/job.h"

#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/node/rollouts/explain.h"
#include "agent/node/rollouts/mesh.h"
#include "agent/node/rollouts/reconcile.h"
#include "agent/node/rollouts/tracker.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/util/text.h"

#define CONCURRENCY 8

struct rollouts {
    const struct job_context *context;
    struct tracker_context shared;
    struct dict trackers;       /* By the Rollout's key. */
    struct shared_budget reads; /* For what direct reads hold while they last. */
    struct component *component;
    struct hook on_local;
    struct timer health_timer;
};

static void
note_change(void *aux)
{
    struct rollouts *job = aux;
    timer_within(&job->health_timer, 0);
}

static void
forget(void *aux, const char *key)
{
    struct rollouts *job = aux;
    tracker_destroy(dict_remove(&job->trackers, key));
    note_change(job);
}

static void
wake_all(struct rollouts *job, const char *ns)
{
    DICT_FOR_EACH (entry, &job->trackers) {
        if (!ns || str_eq(tracker_state(entry->value).ns, ns)) {
            tracker_wake(entry->value);
        }
    }
}

static void
notice_pod(struct rollouts *job, const struct pod *pod)
{
    AUTO_FREE char *name = index_rollout_of(pod);
    if (!name) {
        return;
    }
    AUTO_FREE char *key = object_key(pod->meta.ns, name);
    struct tracker *tracker = dict_get(&job->trackers, key);
    if (!tracker && local_listed(job->context->local) &&
        rollouts_are_on_in(job->context, pod->meta.ns)) {
        tracker = tracker_create(&job->shared, pod->meta.ns, name);
        dict_put(&job->trackers, key, tracker);
    }
    if (tracker) {
        tracker_wake(tracker);
    }
}

static void
notice_all(void *aux)
{
    struct rollouts *job = aux;
    DICT_FOR_EACH (entry, node_cache_pods(local_cache(job->context->local))) {
        notice_pod(job, entry->value);
    }
    wake_all(job, NULL);
    note_change(job);
}

static void
on_local(void *aux, const void *data)
{
    struct rollouts *job = aux;
    const struct local_event *event = data;
    if (event->type == LOCAL_POD) {
        notice_pod(job, event->old);
        notice_pod(job, event->now);
    } else if (event->type == LOCAL_NAMESPACE) {
        const struct namespace_info *info = event->now ? event->now : event->old;
        wake_all(job, info->meta.name);
    } else if (event->type == LOCAL_STATE && !event->ns) {
        notice_all(job);
    }
}

struct rollouts_tally {
    size_t known, drifting, unsynced;
    size_t candidates, unfit, leading, observing, in_emergency;
    size_t missing_argo, missing_istio;
};

static struct rollouts_tally
tally_up(const struct rollouts *job)
{
    struct rollouts_tally tally = {0};
    DICT_FOR_EACH (entry, &job->trackers) {
        struct tracker_state state = tracker_state(entry->value);
        tally.known += state.rollout != NULL;
        tally.drifting += state.status->changes.count > 0;
        tally.unsynced += !state.synced;
        tally.candidates += state.candidate != NULL;
        tally.unfit += state.candidate && candidate_state(state.candidate) == CANDIDATE_UNFIT;
        tally.leading += state.role == ROLE_LEADER || state.role == ROLE_CLEANER;
        tally.observing += state.role == ROLE_OBSERVER;
        tally.in_emergency += state.role == ROLE_EMERGENCY;
        tally.missing_argo += state.argo_missing;
        tally.missing_istio += state.hold.reason == REASON_ISTIO_NOT_INSTALLED;
    }
    return tally;
}

static void
report_health(const struct rollouts *job, const struct rollouts_tally *tally)
{
    struct component *component = job->component;
    if (!rollouts_are_on(job->context)) {
        bool off = job->context->settings->rollouts.mode == ROLLOUTS_OFF;
        component_set(component, COMPONENT_OFF, "%s",
                      off ? "rollouts.mode is off" : "redis.url is not set");
    } else if (tally->missing_argo || tally->missing_istio) {
        component_set(component, COMPONENT_IDLE, "the CRDs of %s are missing",
                      tally->missing_argo ? "Argo Rollouts" : "Istio");
    } else if (tally->leading || tally->observing) {
        component_set(component, COMPONENT_OK, "leading %zu, observing %zu, standby %zu",
                      tally->leading, tally->observing, tally->candidates - tally->leading);
    } else if (tally->candidates) {
        component_set(component, COMPONENT_STANDBY, "%s",
                      tally->unfit ? "this node cannot lead for now"
                      : tally->in_emergency
                          ? "no leases without Redis; making emergency writes only"
                          : "other nodes lead the Rollouts here");
    } else {
        component_set(component, COMPONENT_IDLE, "no Istio-routed Rollout has a pod here");
    }
}

static void
take_stock(void *aux)
{
    const struct rollouts *job = aux;
    struct rollouts_tally tally = tally_up(job);
    report_health(job, &tally);
    if (!tally.unsynced && !tally.drifting && rollouts_are_on(job->context) &&
        local_listed(job->context->local)) {
        metrics_mark_synced(job->context->metrics, ROLLOUTS_JOB);
    }
}

static void
run(struct work_item *item)
{
    struct rollouts *job = item->aux;
    rollout_reconcile_start(job->context, &job->reads, dict_get(&job->trackers, item->key), item);
}

static bool
is_allowed(void *aux, const char *key)
{
    const struct rollouts *job = aux;
    const struct tracker *tracker = dict_get(&job->trackers, key);
    return tracker && tracker_may_write(tracker);
}

static void
on_errors(void *aux)
{
    const struct rollouts *job = aux;
    DICT_FOR_EACH (entry, &job->trackers) {
        tracker_error_changed(entry->value);
    }
}

static void *
create(const struct job_context *context)
{
    struct rollouts *job = xcalloc(1, sizeof *job);
    struct worker_spec spec = {
        .job = ROLLOUTS_JOB,
        .concurrency = CONCURRENCY,
        .run = run,
        .allowed = is_allowed,
        .errors_changed = on_errors,
        .aux = job,
    };
    job->context = context;
    job->component = health_add(context->health, ROLLOUTS_JOB);
    job->reads.limit = BUDGET_OBJECTS;
    job->shared = (struct tracker_context){
        .job = context,
        .worker = worker_create(context->queue, &spec),
        .rng = clock_rng(),
        .watch_budgets = {.count.limit = BUDGET_WATCHES,
                          .lists.limit = BUDGET_LISTS,
                          .memory.limit = BUDGET_OBJECTS},
        .entries = mesh_entries_create(context),
        .changed = note_change,
        .finished = forget,
        .aux = job,
    };
    timer_init(&job->health_timer, context->loop, take_stock, job);
    hook_add(&job->on_local, local_hooks(context->local), on_local, job);
    notice_all(job);
    return job;
}

static void
destroy(void *aux)
{
    struct rollouts *job = aux;
    DICT_FOR_EACH (entry, &job->trackers) {
        forget(job, entry->key);
    }
    worker_destroy(job->shared.worker);
    mesh_entries_destroy(job->shared.entries);
    hook_remove(&job->on_local);
    timer_stop(&job->health_timer);
    free(job);
}

static bool
is_synced(const void *aux)
{
    const struct rollouts *job = aux;
    return !tally_up(job).unsynced &&
           (!rollouts_are_on(job->context) || local_listed(job->context->local));
}

static json_object *
list(void *aux)
{
    const struct rollouts *job = aux;
    AUTO_STRLIST struct strlist keys = {0};
    dict_keys(&job->trackers, &keys);
    json_object *rows = json_object_new_array();
    for (size_t i = 0; i < keys.count; i++) {
        json_object *row = tracker_to_json(dict_get(&job->trackers, keys.items[i]));
        if (row) {
            js_append(rows, row);
        }
    }
    return rows;
}

static void
count(const void *aux, json_object *counts)
{
    struct rollouts_tally tally = tally_up(aux);
    js_set_int(counts, "rollouts", (int64_t) tally.known);
    js_set_int(counts, "rollouts_led", (int64_t) tally.leading);
    js_set_int(counts, "rollouts_drifting", (int64_t) tally.drifting);
}

static void
explain(void *aux, const char *ns, const char *name, struct calls *calls, explain_done_fn *done,
        void *done_aux)
{
    struct rollouts *job = aux;
    rollout_explain(job->context, &job->reads, &job->trackers, ns, name, calls, done, done_aux);
}

const struct job_class rollouts_job = {
    .name = ROLLOUTS_JOB,
    .create = create,
    .destroy = destroy,
    .reconfigure = notice_all,
    .synced = is_synced,
    .list = list,
    .count = count,
    .explains = "rollout",
    .explain = explain,
};
