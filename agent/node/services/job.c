/* When the job may act, and its status. */
#include "agent/node/services/job.h"

#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/kube/local-watches.h"
#include "agent/node/services/explain.h"
#include "agent/node/services/listing.h"
#include "agent/node/services/reconcile.h"
#include "agent/node/services/yield.h"
#include "k8s/json/js.h"

struct services {
    const struct job_context *context;
    struct component *component;
    struct hook local_hook, kube_hook, consul_hook;

    struct instance_table *table;
    struct resync *resync;
    struct yield *yield;
    struct reconciler *reconciler;
    struct catalog_follower *catalog;

    bool started; /* The caches have been whole enough once. */
    bool swept;   /* Every pod has been planned since the job last had to wait. */
    bool ready;
};

static const char *
awaited_from_cluster(const struct services *services)
{
    const struct job_context *context = services->context;
    if (!services->started) {
        return "the first lists from Kubernetes";
    }
    if (context->settings->profiles.state == PROFILES_UNREAD) {
        return "this node's profiles";
    }
    return yield_state(services->yield) == YIELD_UNKNOWN ? "the list of Leases" : NULL;
}

/* What the job is waiting for, or NULL if it may act. */
static const char *
awaited(const struct services *services)
{
    return str_or(awaited_from_cluster(services),
                  resync_is_current(services->resync) ? NULL : "Consul");
}

static bool
is_synced(const void *job)
{
    const struct services *services = job;
    return services->swept && yield_state(services->yield) != YIELD_BLIND &&
           catalog_follower_synced(services->catalog);
}

static bool
is_ready(const void *job)
{
    return ((const struct services *) job)->ready;
}

static void
show_state(struct services *services)
{
    struct component *component = services->component;
    enum yield_state yield = yield_state(services->yield);
    struct cache_state caches = local_state(services->context->local);

    /* Before the first lists, Leases fail as everything does, and "kubernetes" says why. */
    if (yield == YIELD_BLIND && services->started) {
        component_set(component, COMPONENT_FAILING, "%s", yield_reason(services->yield));
    } else if (resync_error(services->resync)) {
        component_set(component, COMPONENT_FAILING, "%s", resync_error(services->resync));
    } else if (awaited(services)) {
        component_set(component, COMPONENT_STARTING, "waiting for %s", awaited(services));
    } else if (kube_outage(services->context->kube) || caches.error) {
        component_set(component, COMPONENT_STARTING,
                      "cannot see Kubernetes, so Consul has the pods as they were last seen: %s",
                      str_or(caches.error, "the API server does not answer"));
    } else if (reconciler_error(services->reconciler)) {
        component_set(component, COMPONENT_STARTING, "trying again: %s",
                      reconciler_error(services->reconciler));
    } else if (yield == YIELD_YES) {
        component_set(component, COMPONENT_YIELDING, "%s", yield_reason(services->yield));
    } else if (services->swept) {
        component_set(component, COMPONENT_OK, "%s",
                      services->context->settings->dry_run ? "dry run: nothing is written"
                                                           : "following this node's pods");
    }
}

/* Call when an input to awaited() or to the status may have changed. */
static void
review(void *job)
{
    struct services *services = job;
    const struct job_context *context = services->context;
    services->started |=
        local_has_listed(context->local, &kube_pods) && local_settled(context->local);

    bool active = !awaited(services);
    reconciler_set_mode(services->reconciler,
                        active                                ? RECONCILE_ALL
                        : resync_is_current(services->resync) ? RECONCILE_REFRESH
                                                              : RECONCILE_NOTHING,
                        yield_state(services->yield) != YIELD_NO);
    bool idle = active && reconciler_is_idle(services->reconciler);
    services->swept = idle || (active && services->swept);

    if (idle) {
        struct token_access access = instance_table_test_access(services->table);
        if (access.probe_pod) {
            reconciler_submit(services->reconciler, access.probe_pod);
        } else {
            consul_client_set_lockout(context->consul, access.lockout);
            services->ready |= local_synced(context->local) && !access.lockout;
        }
    } else if (active && !services->ready && catalog_follower_outage(services->catalog)) {
        /* What waits for Consul's servers must not stall the DaemonSet. */
        services->ready =
            local_synced(context->local) && reconciler_has_tried_all(services->reconciler);
    } else if (consul_client_awaits_servers(context->consul)) {
        services->ready |= local_synced(context->local);
    }
    if (idle && local_synced(context->local) && !kube_outage(context->kube)) {
        metrics_mark_synced(context->metrics, SERVICES_JOB);
    }
    show_state(services);
    catalog_follower_touch(services->catalog, NULL);
}

static void
on_planned(void *job, const char *key)
{
    catalog_follower_touch(((struct services *) job)->catalog, key);
}

static struct sync_world
world_of(void *job, const char *ns)
{
    return reconciler_world(((struct services *) job)->reconciler, ns);
}

static struct certainty
certainty_of(void *job)
{
    const struct services *services = job;
    return (struct certainty){
        .settings = !awaited_from_cluster(services),
        .services = local_state(services->context->local).freshness == FRESHNESS_CURRENT,
        .yielding = yield_state(services->yield) == YIELD_YES,
        .agent = resync_is_current(services->resync),
    };
}

static void
reconfigure(void *job)
{
    struct services *services = job;
    resync_within(services->resync, services->context->settings->consul.resync);
    reconciler_submit_all(services->reconciler);
    review(services);
}

static void
on_consul(void *job, const void *event UNUSED)
{
    struct services *services = job;
    resync_restart(services->resync);
    instance_table_retry_refused(services->table);
    review(services);
}

static void
on_kube(void *job, const void *event UNUSED)
{
    review(job);
}

static void
on_listed(void *job, bool differs)
{
    struct services *services = job;
    reconciler_take_list(services->reconciler, differs);
    review(services);
}

static void
on_local(void *job, const void *local_event)
{
    struct services *services = job;
    const struct local_event *event = local_event;
    reconciler_take_event(services->reconciler, event);
    if (event->type == LOCAL_STATE) {
        review(services);
    }
}

static json_object *
list(void *job)
{
    struct sync_world world = world_of(job, NULL);
    return listing_build(&world);
}

static void
count(const void *job, json_object *counts)
{
    const struct services *services = job;
    struct sync_world world = reconciler_world(services->reconciler, NULL);
    listing_count(&world, counts);
    catalog_follower_count(services->catalog, counts);
}

static json_object *
diagnose(void *job, const struct diagnosis_input *read)
{
    struct services *services = job;
    struct sync_world world = reconciler_world(services->reconciler, read->ns);
    AUTO_FREE char *key = object_key(read->ns, read->name);
    struct diagnosis_input input = *read;
    input.world = &world;
    input.problems = problem_set_get(services->context->problem_set, SERVICES_JOB, key);
    input.consul_error = str_or(input.consul_error, resync_error(services->resync));
    input.yield_reason =
        str_or(yield_reason(services->yield), "the Leases have not been listed yet");
    return diagnosis_of_pod(&input);
}

static void
explain(void *job, const char *ns, const char *name, struct calls *calls, explain_done_fn *done,
        void *aux)
{
    struct services *services = job;
    AUTO_FREE char *key = object_key(ns, name);
    bool has_instances = instance_table_of_pod(services->table, key) != NULL;
    explain_pod(&(struct pod_question){services->context, ns, name, has_instances,
                                       services->catalog, diagnose, job},
                calls, done, aux);
}

static void
list_again(void *job)
{
    struct services *services = job;
    resync_within(services->resync, 0);
}

static void *
create(const struct job_context *context)
{
    struct services *services = xcalloc(1, sizeof *services);
    services->context = context;
    services->component = health_add(context->health, SERVICES_JOB);
    services->table = instance_table_create();
    services->resync = resync_create(context, services->table, on_listed, services);
    services->reconciler =
        reconciler_create(context, services->table, services->resync, on_planned, review, services);
    services->catalog = catalog_follower_create(
        context, &(struct catalog_source){world_of, certainty_of, list_again, services});
    services->yield = yield_create(context, review, services);
    hook_add(&services->local_hook, local_hooks(context->local), on_local, services);
    hook_add(&services->kube_hook, kube_hooks(context->kube), on_kube, services);
    hook_add(&services->consul_hook, consul_client_hooks(context->consul), on_consul, services);
    review(services);
    return services;
}

static void
destroy(void *job)
{
    struct services *services = job;
    catalog_follower_destroy(services->catalog);
    reconciler_destroy(services->reconciler);
    resync_destroy(services->resync);
    hook_remove(&services->local_hook);
    hook_remove(&services->kube_hook);
    hook_remove(&services->consul_hook);
    yield_destroy(services->yield);
    instance_table_destroy(services->table);
    free(services);
}

const struct job_class services_job = {
    .name = SERVICES_JOB,
    .create = create,
    .destroy = destroy,
    .reconfigure = reconfigure,
    .synced = is_synced,
    .ready = is_ready,
    .list = list,
    .count = count,
    .explains = "pod",
    .explain = explain,
};
