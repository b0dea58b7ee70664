#include "agent/node/services/job.h"

#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/kube/local-watches.h"
#include "agent/node/services/state.h"
#include "agent/node/services/yield.h"
#include "agent/runtime/problem-set.h"
#include "k8s/util/text.h"

/* Consul's agent serialises writes, so more would only queue there, ahead of a health change. */
#define CONCURRENT_WRITES 3

static void
on_wake(void *aux)
{
    struct pod_state *state = aux;
    worker_submit_urgent(state->services->worker, state->key); /* A TTL may be running out. */
}

struct pod_state *
services_pod(struct services *services, const char *key)
{
    struct pod_state *state = dict_get(&services->pods, key);
    if (!state) {
        state = xcalloc(1, sizeof *state);
        state->services = services;
        state->key = xstrdup(key);
        timer_init(&state->wake, services->context->loop, on_wake, state);
        dict_put(&services->pods, key, state);
    }
    return state;
}

static void
pod_state_destroy(void *value)
{
    struct pod_state *state = value;
    if (state) {
        timer_stop(&state->wake);
        strlist_clear(&state->ended);
        strlist_clear(&state->confirmed);
        problems_clear(&state->unconfirmed);
        free(state->lookup);
        free(state->key);
        free(state);
    }
}

void
services_forget_pod(struct services *services, const char *key)
{
    pod_state_destroy(dict_remove(&services->pods, key));
}

void
services_submit_all(struct services *services)
{
    if (!services->active) {
        return;
    }
    AUTO_FREE const struct pod **pods =
        node_cache_pods_by_age(local_cache(services->context->local));
    for (size_t i = 0; pods[i]; i++) {
        worker_submit(services->worker, pods[i]->meta.key);
    }
    DICT_FOR_EACH (entry, &services->table.pods) {
        worker_submit(services->worker, entry->key);
    }
    DICT_FOR_EACH (entry, &services->pods) {
        worker_submit(services->worker, entry->key);
    }
}

bool
services_yielding(const struct services *services)
{
    return yield_state(services->yield) != YIELD_NO;
}

/* What the job is waiting for, or NULL if it may act. */
static const char *
awaited(const struct services *services)
{
    const struct job_context *context = services->context;
    if (!services->started) {
        return "the first lists from Kubernetes";
    }
    if (context->settings->profiles.state == PROFILES_UNREAD) {
        return "this node's profiles";
    }
    if (yield_state(services->yield) == YIELD_UNKNOWN) {
        return "the list of Leases";
    }
    return services->resync.current ? NULL : "Consul";
}

static bool
is_synced(const void *job)
{
    const struct services *services = job;
    return services->active && services->swept && yield_state(services->yield) != YIELD_BLIND;
}

static bool
is_ready(const void *job)
{
    return ((const struct services *) job)->ready;
}

/* A token that may write nothing has not had its first sync accepted. */
static bool
is_locked_out(const struct services *services)
{
    if (services->accepted) {
        return false;
    }
    DICT_FOR_EACH (entry, &services->table.instances) {
        const struct instance *instance = entry->value;
        if (instance->memory.refusals[REFUSED_REGISTER].forbidden) {
            return true;
        }
    }
    return false;
}

static void
show_state(struct services *services)
{
    struct component *component = services->component;
    enum yield_state yield = yield_state(services->yield);
    /* Before the first lists, Leases fail as everything does, and "kubernetes" says why. */
    if (yield == YIELD_BLIND && services->started) {
        component_set(component, COMPONENT_FAILING, "%s", yield_reason(services->yield));
    } else if (services->resync.error) {
        component_set(component, COMPONENT_FAILING, "%s", services->resync.error);
    } else if (!services->active) {
        component_set(component, COMPONENT_STARTING, "waiting for %s", awaited(services));
    } else if (yield == YIELD_YES) {
        component_set(component, COMPONENT_YIELDING, "%s", yield_reason(services->yield));
    } else if (services->swept) {
        component_set(component, COMPONENT_OK, "%s",
                      services->context->settings->dry_run ? "dry run: nothing is written"
                                                           : "following this node's pods");
    }
}

void
services_review(struct services *services)
{
    const struct job_context *context = services->context;
    services->started |=
        local_has_listed(context->local, &kube_pods) && local_settled(context->local);

    bool was_active = services->active;
    services->active = !awaited(services);
    if (services->active && !was_active) {
        services_submit_all(services);
    }
    bool idle =
        services->active && !worker_pending(services->worker) && !worker_pending(services->reader);
    services->swept = idle || (services->active && services->swept);

    if (idle && local_synced(context->local)) {
        services->ready = services->ready || !is_locked_out(services);
        if (!kube_outage(context->kube)) {
            metrics_mark_synced(context->metrics, SERVICES_JOB);
        }
    }
    show_state(services);
}

static void
on_drained(void *job)
{
    services_review(job);
}

static void
reconsider(void *job)
{
    struct services *services = job;
    services_submit_all(services);
    services_review(services);
}

static void
reconfigure(void *job)
{
    struct services *services = job;
    resync_within(services, services->context->settings->consul.resync);
    reconsider(services);
}

static void
on_consul(void *job, const void *event UNUSED)
{
    resync_restart(job);
}

static void *
create(const struct job_context *context)
{
    struct services *services = xcalloc(1, sizeof *services);
    services->context = context;
    services->component = health_add(context->health, SERVICES_JOB);
    services->worker = worker_create(context->queue, &(struct worker_spec){
                                                         .job = SERVICES_JOB,
                                                         .concurrency = CONCURRENT_WRITES,
                                                         .run = pod_reconcile,
                                                         .drained = on_drained,
                                                         .aux = services,
                                                     });
    lookups_init(services, on_drained);
    services->yield = yield_create(context, reconsider, services);
    hook_add(&services->local_hook, local_hooks(context->local), changes_take, services);
    hook_add(&services->consul_hook, consul_client_hooks(context->consul), on_consul, services);
    resync_init(services);
    services_review(services);
    return services;
}

static void
destroy(void *job)
{
    struct services *services = job;
    worker_destroy(services->worker);
    lookups_clear(services);
    resync_clear(&services->resync);
    hook_remove(&services->local_hook);
    hook_remove(&services->consul_hook);
    yield_destroy(services->yield);
    dict_clear(&services->pods, pod_state_destroy);
    dict_clear(&services->waiting, NULL);
    instance_table_clear(&services->table);
    server_cache_clear(&services->server_cache);
    free(services);
}

const struct job_class services_job = {
    .name = SERVICES_JOB,
    .create = create,
    .destroy = destroy,
    .reconfigure = reconfigure,
    .synced = is_synced,
    .ready = is_ready,
    .list = listing_build,
    .count = listing_count,
    .explains = "pod",
    .explain = explain_pod,
};
