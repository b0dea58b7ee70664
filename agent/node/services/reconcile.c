#include "agent/node/services/reconcile.h"

#include <stdlib.h>
#include <string.h>

#include "agent/consul/client.h"
#include "agent/names/names.h"
#include "agent/node/services/changes.h"
#include "agent/node/services/confirm.h"
#include "agent/node/services/lookups.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/timer.h"
#include "consul/api/outcome.h"
#include "consul/registration/registration.h"
#include "consul/sync/planner.h"
#include "consul/sync/pod-health.h"
#include "k8s/json/js.h"

/* Consul's agent serialises writes, so more would only queue there, ahead of a health change. */
#define CONCURRENT_WRITES 3

/* A legacy pod registers itself, which only a list shows; until then it has no check. */
#define LEGACY_LIST_DELAY 200

/* A Service is often applied a little after its pods, or deleted a little before them. */
#define SERVICE_GRACE SECONDS(20)

struct reconciler {
    const struct job_context *context;
    struct instance_table *table;
    struct resync *resync;
    void (*planned)(void *aux, const char *key);
    void (*changed)(void *aux);
    void *aux;

    enum reconcile_mode mode;
    bool yielding;
    struct sync_options options; /* The settings', with Consul's version. */
    struct server_cache *server_cache;
    struct lookups *lookups;
    struct name_client *names;
    struct worker *worker;
    struct dict pods;    /* key -> struct pod_state */
    struct dict waiting; /* Keys of pods that want an ID which another has. */
};

/* Kept while a pod exists or has instances. */
struct pod_state {
    struct reconciler *reconciler;
    char *key;
    struct timer wake;
    struct confirmer *confirmer;
    bool confirming;
    int64_t unselected_since; /* When it was first found injected and without a Service; or 0. */
};

static void
on_wake(void *aux)
{
    struct pod_state *state = aux;

    /* A TTL may be running out, which must not wait for an API server that hangs. */
    if (state->confirming) {
        worker_cancel(state->reconciler->worker, state->key);
    }
    worker_submit_urgent(state->reconciler->worker, state->key);
}

static struct pod_state *
pod_state_get(struct reconciler *reconciler, const char *key)
{
    struct pod_state *state = dict_get(&reconciler->pods, key);
    if (!state) {
        state = xmalloc(sizeof *state);
        *state =
            (struct pod_state){reconciler, xstrdup(key),
                               .confirmer = confirmer_create(reconciler->context, SERVICES_JOB)};
        timer_init(&state->wake, reconciler->context->loop, on_wake, state);
        dict_put(&reconciler->pods, key, state);
    }
    return state;
}

static void
pod_state_destroy(void *value)
{
    struct pod_state *state = value;
    timer_stop(&state->wake);
    confirmer_destroy(state->confirmer);
    free(state->key);
    free(state);
}

static bool
is_unknown(void *aux, const char *ns, const char *pod, const char *name)
{
    const struct local_watches *local = aux;
    if (!name) {
        return !local_has_listed(local, &kube_pods) || local_unreadable(local, &kube_pods, ns, pod);
    }
    if (!local_services_listed(local, ns) || local_unreadable(local, &kube_services, ns, name)) {
        return true;
    }
    const struct service *service = node_cache_service(local_cache(local), ns, name);
    return service && !service->selector.count &&
           (!local_has_listed(local, &kube_slices) ||
            local_unreadable(local, &kube_slices, ns, NULL));
}

struct sync_world
reconciler_world(struct reconciler *reconciler, const char *ns)
{
    const struct job_context *context = reconciler->context;
    struct local_watches *local = context->local;
    reconciler->options = context->settings->sync;
    reconciler->options.version = consul_client_version(context->consul);

    /* A Namespace's labels and annotations shape its pods' registrations. */
    bool lacks_namespaces = !local_has_listed(local, &kube_namespaces);
    return (struct sync_world){
        .cache = local_cache(local),
        .options = &reconciler->options,
        .table = reconciler->table,
        .server_cache = reconciler->server_cache,
        .names = name_client_guard(reconciler->names),
        .token_hash = consul_client_token_hash(context->consul),
        .now = clock_now(),
        .resync = context->settings->consul.resync,
        .dry_run = context->settings->dry_run,
        .yielding = reconciler->yielding,
        .no_adding = lacks_namespaces,
        .no_rewrites = lacks_namespaces || context->settings->profiles.state == PROFILES_UNREADABLE,
        .services_unlisted = ns && !local_services_listed(local, ns),
        .service_unreadable = ns && (local_unreadable(local, &kube_services, ns, NULL) ||
                                     local_unreadable(local, &kube_slices, ns, NULL)),
        .namespace_unreadable = ns && local_unreadable(local, &kube_namespaces, NULL, ns),
        .is_unknown = is_unknown,
        .aux = local,
    };
}

static void
revisit_waiting(struct reconciler *reconciler)
{
    DICT_FOR_EACH (entry, &reconciler->waiting) {
        worker_revisit(reconciler->worker, entry->key);
    }
}

static void
on_reply(void *aux, const struct http_reply *http, const char *error)
{
    struct work_item *item = aux;
    struct reconciler *reconciler = item->aux;
    const struct agent_call *call = item->data;
    struct agent_call_reply reply = {consul_outcome(http->status, error), error, http->body};
    bool taken = agent_call_take_reply(call, &reply, reconciler->table, reconciler->server_cache,
                                       clock_now());

    AUTO_FREE char *what = agent_call_describe(call);
    if (!error) {
        work_accepted(item);
    }
    if (!error && (call->type == CALL_REGISTER || call->type == CALL_DEREGISTER)) {
        log_info("pod %s: %s", item->key, what);
    } else {
        log_debug("pod %s: %s: %s", item->key, what, str_or(error, "done"));
    }
    if (taken) {
        if (error) {
            /* An ID that will not be freed is not worth waiting for. */
            revisit_waiting(reconciler);
        }
        work_finish(item, WORK_MORE);
        return;
    }

    /* A busy Consul is only asked again.  One that objects may have lost the instance, which one
     * list will show; until it has objected often enough, that too counts as a passing fault. */
    AUTO_FREE char *failure = xasprintf("cannot %s: %s", what, error);
    if (reply.outcome != OUTCOME_RETRY &&
        !str_eq(failure, worker_key_error(reconciler->worker, item->key).message)) {
        resync_within(reconciler->resync, 0);
    }
    work_fail(item, OUTCOME_RETRY, http->retry_after, "%s", failure);
}

static void
release_call(void *call)
{
    agent_call_clear(call);
    free(call);
}

static void
send_call(struct work_item *item, struct sync_plan *plan)
{
    struct reconciler *reconciler = item->aux;
    struct agent_call *call = xmalloc(sizeof *call);
    *call = plan->call;
    plan->call = (struct agent_call){0};
    item->data = call;
    item->release = release_call;

    AUTO_FREE char *path = agent_call_path(call);
    AUTO_JSON json_object *body = agent_call_body(call);
    struct consul_request request = {"PUT", path, call->consul_ns, .body = body};
    consul_send(reconciler->context->consul, &item->calls, &request, on_reply, item);
}

static void
set_wake(struct pod_state *state, int64_t when)
{
    if (when == NEVER) {
        timer_stop(&state->wake);
    } else {
        timer_set(&state->wake, when - clock_now());
    }
}

/* Even a dry run does this: a check that ran out would take the pod out of Consul's answers. */
static void
refresh(struct work_item *item, struct pod_state *state, const struct sync_world *world,
        int64_t wake_at)
{
    AUTO_PLAN struct sync_plan plan = pod_health_refresh(world, item->key);
    set_wake(state, MIN(wake_at, plan.wake_at));
    if (plan.call.type) {
        send_call(item, &plan);
    } else {
        work_finish(item, WORK_DONE);
    }
}

/* A mesh pod without a Service hangs in its init container. */
static void
note_unselected(struct pod_state *state, const struct pod *pod, struct sync_plan *plan)
{
    if (plan->reason != FOUND_NO_SERVICE || registration_role(pod) != ROLE_MESH ||
        pod->meta.deleting) {
        state->unselected_since = 0;
        return;
    }
    state->unselected_since = state->unselected_since ? state->unselected_since : clock_now();
    if (clock_now() < state->unselected_since + SERVICE_GRACE) {
        sync_plan_wake(plan, state->unselected_since + SERVICE_GRACE);
    } else {
        problems_file(&plan->problems, pod_ref(pod), REASON_NO_SERVICE,
                      "it is injected, but no Service selects it, so it cannot be registered");
    }
}

/* Starts any read that the plan asks for, and files its problems with what it is stuck on. */
static void
note_waits(struct pod_state *state, struct sync_plan *plan)
{
    struct reconciler *reconciler = state->reconciler;
    const struct agent_call *call = &plan->call;
    if (plan->waiting) {
        dict_put(&reconciler->waiting, state->key, NULL);
    } else {
        dict_remove(&reconciler->waiting, state->key);
    }

    confirmer_report(state->confirmer, call->needs_confirmation, &plan->problems);
    if (call->type && !agent_call_writes(call)) {
        lookups_join(reconciler->lookups, state->key, call);
    } else {
        lookups_leave(reconciler->lookups, state->key);
    }
    problem_set_set(reconciler->context->problem_set, SERVICES_JOB, state->key, &plan->problems);
}

/* The pod has nothing more to do, so it may have let go of an ID, or settled on one. */
static void
come_to_rest(struct pod_state *state, const struct sync_plan *plan)
{
    if (!plan->waiting) {
        revisit_waiting(state->reconciler);
    }
    confirmer_rest(state->confirmer, !plan->call.type && !plan->problems.count);
}

static void
run(struct work_item *item)
{
    struct reconciler *reconciler = item->aux;
    if (reconciler->mode == RECONCILE_NOTHING) {
        work_finish(item, WORK_DONE);
        return;
    }
    AUTO_FREE char *ns = xmemdup0(item->key, strcspn(item->key, "/"));
    struct sync_world world = reconciler_world(reconciler, ns);
    struct pod_state *state = pod_state_get(reconciler, item->key);
    state->confirming = false;
    if (reconciler->mode == RECONCILE_REFRESH) {
        refresh(item, state, &world, NEVER);
        return;
    }

    const struct pod *pod = node_cache_pod(world.cache, item->key);
    name_client_begin(reconciler->names, item->key);
    AUTO_PLAN struct sync_plan plan = planner_run(&world, item->key);
    name_client_end(reconciler->names);
    sync_plan_apply(&plan, reconciler->table);
    note_unselected(state, pod, &plan);
    note_waits(state, &plan);
    set_wake(state, plan.wake_at);
    reconciler->planned(reconciler->aux, item->key);

    const struct instance *instance = instance_table_get(reconciler->table, plan.call.id);
    if (!agent_call_writes(&plan.call)) {
        come_to_rest(state, &plan);
        if (!pod && !instance_table_of_pod(reconciler->table, item->key)) {
            pod_state_destroy(dict_remove(&reconciler->pods, item->key));
        }
        work_finish(item, WORK_DONE);
    } else if (!work_allowed(item)) {
        come_to_rest(state, &plan);
        refresh(item, state, &world, plan.wake_at);
    } else if (plan.call.needs_confirmation && !confirmer_allows(state->confirmer, instance)) {
        state->confirming = true;
        confirmer_start(state->confirmer, item, instance);
    } else {
        send_call(item, &plan);
    }
}

static void
ask_for_all(struct reconciler *reconciler, void (*ask)(struct worker *, const char *key))
{
    if (reconciler->mode == RECONCILE_NOTHING) {
        return;
    }
    AUTO_FREE const struct pod **pods =
        node_cache_pods_by_age(local_cache(reconciler->context->local));
    for (size_t i = 0; pods[i] && reconciler->mode == RECONCILE_ALL; i++) {
        ask(reconciler->worker, pods[i]->meta.key);
    }
    DICT_FOR_EACH (entry, instance_table_pods(reconciler->table)) {
        ask(reconciler->worker, entry->key);
    }
    DICT_FOR_EACH (entry, &reconciler->pods) {
        ask(reconciler->worker, entry->key);
    }
}

void
reconciler_submit(struct reconciler *reconciler, const char *key)
{
    worker_submit(reconciler->worker, key);
}

void
reconciler_submit_all(struct reconciler *reconciler)
{
    ask_for_all(reconciler, worker_submit);
}

void
reconciler_take_list(struct reconciler *reconciler, bool differs)
{
    server_cache_expire(reconciler->server_cache);
    if (differs) {
        ask_for_all(reconciler, worker_revisit);
    }
}

void
reconciler_set_mode(struct reconciler *reconciler, enum reconcile_mode mode, bool yielding)
{
    if (mode != reconciler->mode || yielding != reconciler->yielding) {
        /* What only refreshed must not keep its place: IDs go to the oldest pod that is planned. */
        if (reconciler->mode == RECONCILE_REFRESH) {
            worker_cancel(reconciler->worker, NULL);
        }
        reconciler->mode = mode;
        reconciler->yielding = yielding;
        reconciler_submit_all(reconciler);
    }
}

static void
touch(void *aux, const char *key, enum change_kind kind)
{
    struct reconciler *reconciler = aux;
    struct pod_state *state = dict_get(&reconciler->pods, key);
    if (state) {
        confirmer_note_event(state->confirmer);
    }
    if (reconciler->mode != RECONCILE_ALL) {
        return;
    } else if (kind == CHANGE_URGENT) {
        worker_submit_urgent(reconciler->worker, key);
    } else if (kind == CHANGE_ORDINARY) {
        worker_submit(reconciler->worker, key);
    } else {
        worker_revisit(reconciler->worker, key);
    }
}

void
reconciler_take_event(struct reconciler *reconciler, const struct local_event *event)
{
    if (event->type == LOCAL_POD) {
        const struct pod *old = event->old, *now = event->now;
        if (event->watched && changes_pod_ended(old, now) &&
            instance_table_of_pod(reconciler->table, old->meta.key)) {
            confirmer_note_end(pod_state_get(reconciler, old->meta.key)->confirmer, old->meta.uid);
        }
        if (now && now->ip && registration_role(now) == ROLE_LEGACY) {
            resync_within(reconciler->resync, LEGACY_LIST_DELAY);
        }
    } else if (event->type == LOCAL_STATE && !event->ns) {
        ask_for_all(reconciler, worker_revisit); /* What a list has changed comes as events. */
    }
    changes_find(reconciler->context->local, event, touch, reconciler);
}

bool
reconciler_is_idle(const struct reconciler *reconciler)
{
    return !worker_pending(reconciler->worker) && !lookups_busy(reconciler->lookups) &&
           !name_client_busy(reconciler->names);
}

bool
reconciler_has_tried_all(const struct reconciler *reconciler)
{
    size_t retried = 0;
    DICT_FOR_EACH (entry, &reconciler->pods) {
        retried += worker_key_error(reconciler->worker, entry->key).outcome == OUTCOME_RETRY;
    }
    return worker_pending(reconciler->worker) <= retried;
}

const char *
reconciler_error(const struct reconciler *reconciler)
{
    return worker_error(reconciler->worker, OUTCOME_RETRY);
}

static void
on_answered(void *aux, const char *key)
{
    struct reconciler *reconciler = aux;
    worker_submit(reconciler->worker, key);
}

static void
on_progress(void *aux)
{
    const struct reconciler *reconciler = aux;
    reconciler->changed(reconciler->aux);
}

struct reconciler *
reconciler_create(const struct job_context *context, struct instance_table *table,
                  struct resync *resync, void (*planned)(void *aux, const char *key),
                  void (*changed)(void *aux), void *aux)
{
    struct reconciler *reconciler = xmalloc(sizeof *reconciler);
    *reconciler = (struct reconciler){
        context, table, resync, planned, changed, aux, .server_cache = server_cache_create()};
    struct worker_spec worker = {
        .job = SERVICES_JOB,
        .concurrency = CONCURRENT_WRITES,
        .run = run,
        .drained = on_progress,
        .errors_changed = on_progress,
        .aux = reconciler,
    };
    struct lookups_spec lookups = {SERVICES_JOB, reconciler->server_cache, on_answered, on_progress,
                                   reconciler};
    reconciler->worker = worker_create(context->queue, &worker);
    reconciler->lookups = lookups_create(context, &lookups);
    reconciler->names = name_client_create(
        context->names, &(struct name_client_spec){.changed = on_answered, .aux = reconciler});
    return reconciler;
}

void
reconciler_destroy(struct reconciler *reconciler)
{
    worker_destroy(reconciler->worker);
    lookups_destroy(reconciler->lookups);
    name_client_destroy(reconciler->names);
    server_cache_destroy(reconciler->server_cache);
    dict_clear(&reconciler->pods, pod_state_destroy);
    dict_clear(&reconciler->waiting, NULL);
    free(reconciler);
}
