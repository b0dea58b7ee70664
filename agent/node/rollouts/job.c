#include <stdlib.h>

#include "agent/kube/informer.h"
#include "agent/kube/local-watches.h"
#include "agent/lease/leases.h"
#include "agent/node/rollouts/state.h"
#include "agent/runtime/clock.h"
#include "k8s/objects/scope.h"
#include "k8s/util/text.h"

#define CONCURRENCY 8

struct rollout_options
rollouts_options(const struct settings *settings)
{
    static const enum routing_mode modes[] = {
        [ROLLOUTS_GUARD] = MODE_GUARD,
        [ROLLOUTS_DRIVE] = MODE_DRIVE,
        [ROLLOUTS_OBSERVE] = MODE_OBSERVE,
        [ROLLOUTS_OFF] = MODE_OFF,
    };
    return (struct rollout_options){
        .mode = modes[settings->rollouts.mode],
        .identity_key = settings->sync.identity_key,
        .env_key = settings->sync.env_key,
        .require_sidecar = settings->rollouts.require_sidecar,
        .allow_namespaces = &settings->sync.allow_namespaces,
        .deny_namespaces = &settings->sync.deny_namespaces,
    };
}

struct rollout_options
rollouts_options_in_force(const struct rollouts *job)
{
    struct rollout_options options = rollouts_options(job->context->settings);
    if (job->context->settings->dry_run) {
        options.mode = MIN(options.mode, MODE_OBSERVE);
    }
    return options;
}

bool
rollouts_are_on(const struct rollouts *job)
{
    /* Observing takes no lease, so it works without Redis. */
    enum routing_mode mode = rollouts_options_in_force(job).mode;
    return mode == MODE_OBSERVE || (mode != MODE_OFF && leases_enabled(job->context->leases));
}

bool
rollouts_may_lead(const struct rollouts *job)
{
    /* A profile that we have not read may say "observe". */
    return !job->cut_off && job->context->settings->profiles.state == PROFILES_KNOWN;
}

static void
wake_all(struct rollouts *job, const char *ns)
{
    DICT_FOR_EACH (entry, &job->trackers) {
        struct tracker *tracker = entry->value;
        if (!ns || str_eq(tracker->ns, ns)) {
            tracker_wake(tracker);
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
    const struct sync_options *sync = &job->context->settings->sync;
    AUTO_FREE char *key = object_key(pod->meta.ns, name);
    struct tracker *tracker = dict_get(&job->trackers, key);
    if (!tracker && rollouts_are_on(job) && local_listed(job->context->local) &&
        namespace_scope(pod->meta.ns, &sync->allow_namespaces, &sync->deny_namespaces) ==
            SCOPE_IN) {
        tracker = tracker_create(job, pod->meta.ns, name);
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
    rollouts_note_change(job);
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

static void
on_leases(void *aux, const void *event UNUSED)
{
    wake_all(aux, NULL);
}

struct tally {
    size_t candidates, leading, observing, in_emergency;
    size_t missing_argo, missing_istio;
    bool settled;
};

static struct tally
tally_up(const struct rollouts *job)
{
    struct tally tally = {.settled = true};
    DICT_FOR_EACH (entry, &job->trackers) {
        const struct tracker *tracker = entry->value;
        tally.candidates += tracker->lease != NULL;
        tally.leading += tracker->role == ROLE_LEADER || tracker->role == ROLE_CLEANER;
        tally.observing += tracker->role == ROLE_OBSERVER;
        tally.in_emergency += tracker->role == ROLE_EMERGENCY;
        tally.missing_argo += informer_missing(tracker->watch);
        tally.missing_istio += tracker->status.no_istio;
        tally.settled &= tracker_is_synced(tracker) && !tracker->status.changes.count;
    }
    return tally;
}

static void
report_health(const struct rollouts *job, const struct tally *tally)
{
    struct component *component = job->component;
    if (!rollouts_are_on(job)) {
        component_set(component, COMPONENT_OFF, "%s",
                      job->context->settings->rollouts.mode == ROLLOUTS_OFF
                          ? "rollouts.mode is off"
                          : "redis.url is not set");
    } else if (tally->missing_argo || tally->missing_istio) {
        component_set(component, COMPONENT_IDLE, "the CRDs of %s are missing",
                      tally->missing_argo ? "Argo Rollouts" : "Istio");
    } else if (tally->leading || tally->observing) {
        component_set(component, COMPONENT_OK, "leading %zu, observing %zu, standby %zu",
                      tally->leading, tally->observing, tally->candidates - tally->leading);
    } else if (tally->candidates) {
        component_set(component, COMPONENT_STANDBY, "%s",
                      tally->in_emergency ? "no leases without Redis; making emergency writes only"
                      : rollouts_may_lead(job) ? "other nodes lead the Rollouts here"
                                               : "this node cannot lead for now");
    } else {
        component_set(component, COMPONENT_IDLE, "no Istio-routed Rollout has a pod here");
    }
}

static int64_t
outage_interval(const struct rollouts *job)
{
    return MAX(job->context->settings->redis.lease_ttl / 3, 50);
}

static void
take_stock(void *aux)
{
    struct rollouts *job = aux;
    struct tally tally = tally_up(job);
    report_health(job, &tally);
    if (tally.settled && rollouts_are_on(job) && local_listed(job->context->local)) {
        metrics_mark_synced(job->context->metrics, ROLLOUTS_JOB);
    }

    bool probing = tally.leading || job->cut_off;
    kube_probe_every(job->context->kube, ROLLOUTS_JOB, probing ? outage_interval(job) : 0);
    if (tally.candidates || job->cut_off) {
        timer_within(&job->outage_timer, outage_interval(job));
    }
}

/* A leader that cannot reach the API server must make way for one that can. */
static void
check_outage(void *aux)
{
    struct rollouts *job = aux;
    int64_t outage = kube_outage(job->context->kube);
    bool cut_off = outage >= (job->cut_off ? 1 : job->context->settings->redis.lease_ttl);
    if (cut_off != job->cut_off) {
        job->cut_off = cut_off;
        wake_all(job, NULL);
    }
    take_stock(job);
}

void
rollouts_note_change(struct rollouts *job)
{
    timer_within(&job->health_timer, 0);
}

static bool
is_allowed(void *aux, const char *key)
{
    const struct rollouts *job = aux;
    const struct tracker *tracker = dict_get(&job->trackers, key);
    return tracker && tracker_may_write(tracker);
}

static void *
create(const struct job_context *context)
{
    struct rollouts *job = xcalloc(1, sizeof *job);
    job->context = context;
    job->component = health_add(context->health, ROLLOUTS_JOB);
    job->rng = clock_rng();
    job->worker = worker_create(context->queue, &(struct worker_spec){
                                                    .job = ROLLOUTS_JOB,
                                                    .concurrency = CONCURRENCY,
                                                    .run = rollouts_reconcile,
                                                    .allowed = is_allowed,
                                                    .aux = job,
                                                });
    timer_init(&job->health_timer, context->loop, take_stock, job);
    timer_init(&job->outage_timer, context->loop, check_outage, job);
    hook_add(&job->on_local, local_hooks(context->local), on_local, job);
    hook_add(&job->on_leases, leases_hooks(context->leases), on_leases, job);
    notice_all(job);
    return job;
}

static void
destroy(void *aux)
{
    struct rollouts *job = aux;
    DICT_FOR_EACH (entry, &job->trackers) {
        tracker_destroy(entry->value);
    }
    worker_destroy(job->worker);
    hook_remove(&job->on_local);
    hook_remove(&job->on_leases);
    timer_stop(&job->health_timer);
    timer_stop(&job->outage_timer);
    kube_probe_every(job->context->kube, ROLLOUTS_JOB, 0);
    free(job);
}

static bool
is_synced(const void *aux)
{
    const struct rollouts *job = aux;
    DICT_FOR_EACH (entry, &job->trackers) {
        if (!tracker_is_synced(entry->value)) {
            return false;
        }
    }
    return !rollouts_are_on(job) || local_listed(job->context->local);
}

static json_object *
list(void *aux)
{
    const struct rollouts *job = aux;
    AUTO_STRLIST struct strlist keys = {0};
    dict_keys(&job->trackers, &keys);
    json_object *rows = json_object_new_array();
    for (size_t i = 0; i < keys.count; i++) {
        json_object *row = rollout_status_to_json(dict_get(&job->trackers, keys.items[i]));
        if (row) {
            js_append(rows, row);
        }
    }
    return rows;
}

static void
count(const void *aux, json_object *counts)
{
    const struct rollouts *job = aux;
    int64_t known = 0, drifting = 0;
    DICT_FOR_EACH (entry, &job->trackers) {
        const struct tracker *tracker = entry->value;
        known += tracker->rollout != NULL;
        drifting += tracker->status.changes.count > 0;
    }
    js_set_int(counts, "rollouts", known);
    js_set_int(counts, "rollouts_led", (int64_t) tally_up(job).leading);
    js_set_int(counts, "rollouts_drifting", drifting);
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
    .explain = rollouts_explain,
};
