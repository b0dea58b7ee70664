/* One pod's turn: plan it, make the one call that comes next, and ask for another turn. */
#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/kube/local-watches.h"
#include "agent/node/services/state.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/problem-set.h"
#include "k8s/util/text.h"

static bool
is_unknown(void *aux, const char *ns, const char *pod, const char *name)
{
    const struct local_watches *local = aux;
    if (!name) {
        return local_unreadable(local, &kube_pods, ns, pod);
    }
    if (!local_services_listed(local, ns) || local_unreadable(local, &kube_services, ns, name)) {
        return true;
    }
    const struct service *service = node_cache_service(local_cache(local), ns, name);
    return service && !service->selector.count &&
           (!local_has_listed(local, &kube_slices) ||
            local_unreadable(local, &kube_slices, ns, NULL));
}

static struct sync_plan
plan_pod(struct services *services, const char *key)
{
    const struct job_context *context = services->context;
    struct sync_options options = context->settings->sync;
    options.version = consul_client_version(context->consul);

    /* A Namespace's labels and annotations shape its pods' registrations. */
    const struct pod *pod = node_cache_pod(local_cache(context->local), key);
    bool lacks_namespaces = !local_has_listed(context->local, &kube_namespaces);
    struct sync_world world = {
        .cache = local_cache(context->local),
        .options = &options,
        .table = &services->table,
        .server_cache = &services->server_cache,
        .token_hash = consul_client_token_hash(context->consul),
        .now = clock_now(),
        .resync = context->settings->consul.resync,
        .yielding = services_yielding(services),
        .no_adding = lacks_namespaces,
        .no_rewrites = lacks_namespaces || context->settings->profiles.state == PROFILES_UNREADABLE,
        .namespace_unreadable =
            pod && local_unreadable(context->local, &kube_namespaces, NULL, pod->meta.ns),
        .is_unknown = is_unknown,
        .aux = context->local,
    };
    return sync_plan_pod(&world, key);
}

/* The pod 'key' has nothing more to do, so it may have let go of an ID, or settled on one. */
static void
wake_waiting(struct services *services, const char *key)
{
    DICT_FOR_EACH (entry, &services->waiting) {
        if (!str_eq(entry->key, key)) {
            worker_submit(services->worker, entry->key);
        }
    }
}

static void
come_to_rest(struct services *services, const char *key, const struct sync_plan *plan)
{
    if (!plan->waiting) {
        wake_waiting(services, key);
    }
    if (!node_cache_pod(local_cache(services->context->local), key) &&
        !instance_table_of_pod(&services->table, key)) {
        services_forget_pod(services, key);
        return;
    }

    struct pod_state *state = services_pod(services, key);
    strlist_clear(&state->confirmed);
    if (plan->call.type == CALL_NONE && !plan->problems.count) {
        strlist_clear(&state->ended);
    }
    if (plan->wake_at == NEVER) {
        timer_stop(&state->wake);
    } else {
        timer_set(&state->wake, plan->wake_at - clock_now());
    }
}

static void
on_reply(void *aux, const struct http_reply *http, const char *error)
{
    struct work_item *item = aux;
    struct services *services = item->aux;
    const struct agent_call *call = item->data;
    struct agent_call_reply reply = {http->status, http->body, error};
    enum agent_call_result result =
        agent_call_take_reply(call, &reply, &services->table, &services->server_cache, clock_now());

    AUTO_FREE char *what = agent_call_describe(call);
    if (result == CALL_ACCEPTED) {
        work_accepted(item);
        services->accepted = true;
    }
    if (result == CALL_ACCEPTED && (call->type == CALL_REGISTER || call->type == CALL_DEREGISTER)) {
        log_info("pod %s: %s", item->key, what);
    } else {
        log_debug("pod %s: %s: %s", item->key, what, str_or(error, "done"));
    }

    if (result == CALL_FAILED) {
        resync_within(services, 0); /* Only a list tells what the write did. */
        work_retry_after(item, http->retry_after);
    } else {
        work_finish(item, WORK_MORE);
    }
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
    struct services *services = item->aux;
    struct agent_call *call = xmalloc(sizeof *call);
    *call = plan->call;
    plan->call = (struct agent_call){0};
    item->data = call;
    item->release = release_call;

    AUTO_FREE char *path = agent_call_path(call);
    consul_send(services->context->consul, &item->calls,
                &(struct consul_request){
                    .method = "PUT",
                    .path = path,
                    .ns = call->consul_ns,
                    .body = call->body,
                },
                on_reply, item);
}

/* Starts any read that the plan asks for, and adds to its problems what it is stuck on. */
static void
note_waits(struct pod_state *state, struct sync_plan *plan)
{
    const struct agent_call *call = &plan->call;
    if (call->needs_confirmation) {
        problems_extend(&plan->problems, &state->unconfirmed);
    } else {
        problems_clear(&state->unconfirmed);
    }

    xreplace(&state->lookup, NULL);
    bool reads = call->type != CALL_NONE && !agent_call_writes(call);
    const char *error = reads ? lookups_join(state, call) : NULL;
    const struct pod *pod =
        node_cache_pod(local_cache(state->services->context->local), state->key);
    if (error && pod && call->type == CALL_READ_CATALOG) {
        AUTO_FREE char *name = str_quote(call->subject);
        problems_add(&plan->problems, pod_ref(pod), "CatalogUnreadable",
                     "waiting to see in Consul's catalog whose name %s is: %s", name, error);
    }
}

void
pod_reconcile(struct work_item *item)
{
    struct services *services = item->aux;
    if (!services->active) {
        work_finish(item, WORK_DONE); /* Every pod gets a turn when it becomes active. */
        return;
    }

    AUTO_PLAN struct sync_plan plan = plan_pod(services, item->key);
    const struct agent_call *call = &plan.call;
    if (plan.waiting) {
        dict_put(&services->waiting, item->key, NULL);
    } else {
        dict_remove(&services->waiting, item->key);
    }

    struct pod_state *state = services_pod(services, item->key);
    note_waits(state, &plan);
    problem_set_set(services->context->problem_set, SERVICES_JOB, item->key, &plan.problems);

    const struct instance *instance = instance_table_get(&services->table, call->id);
    if (!agent_call_writes(call) || !work_allowed(item)) {
        come_to_rest(services, item->key, &plan);
        work_finish(item, WORK_DONE);
    } else if (call->needs_confirmation && !confirm_is_done(state, instance)) {
        confirm_start(item, instance);
    } else {
        send_call(item, &plan);
    }
}
