#include "agent/cluster/routes/leader.h"

#include <stdlib.h>

#include "agent/lease/leases.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/problem-set.h"
#include "k8s/util/text.h"

static const struct {
    struct kube_kind kind;
    const struct view_class *view;
} watched[N_WATCHED] = {
    [WATCH_CLASSES] = {{GATEWAY_GROUP "/v1", "GatewayClass", "gatewayclasses"},
                       &gateway_class_view},
    [WATCH_GATEWAYS] = {{GATEWAY_GROUP "/v1", "Gateway", "gateways"}, &gateway_view},
    [WATCH_ROUTES] = {{GATEWAY_GROUP "/v1", "HTTPRoute", "httproutes"}, &httproute_view},
    [WATCH_GRANTS] = {{GATEWAY_GROUP "/v1beta1", "ReferenceGrant", "referencegrants"}, &grant_view},
    [WATCH_POLICIES] = {{GATEWAY_GROUP "/v1alpha2", "ReferencePolicy", "referencepolicies"},
                        &grant_view},
    [WATCH_SERVICES] = {{"v1", "Service", "services"}, &service_view},
    [WATCH_NAMESPACES] = {{"v1", "Namespace", "namespaces"}, &namespace_view},
};

const struct kube_kind *
routes_leader_kind(enum watched which)
{
    return &watched[which].kind;
}

/* Most changes are the echo of a status, or touch a part of a Service that routes do not read. */
static bool
alters_plan(enum watched which, const struct meta *old, const struct meta *now)
{
    if (!old || !now || !str_eq(old->uid, now->uid)) {
        return true;
    } else if (which <= WATCH_ROUTES) {
        return ((const struct api_object *) old)->generation !=
               ((const struct api_object *) now)->generation;
    }
    return which != WATCH_SERVICES || !strmap_equal(&old->annotations, &now->annotations);
}

static void
on_change(void *aux, const char *key, const void *old, const void *now)
{
    struct routes_watch *watch = aux;
    enum watched which = (enum watched)(watch - watch->leader->watches);
    if (alters_plan(which, old, now)) {
        if (watch->leader->plan) {
            dict_put(&watch->changed, key, NULL);
        }
        routes_reconcile_within(watch->leader, 0, true);
    } else if (which <= WATCH_ROUTES) {
        routes_reconcile_within(watch->leader, RECONCILE_LATER, false);
    }
}

static const struct meta *
cluster_namespace(const struct routes_leader *leader)
{
    return informer_get(leader->watches[WATCH_NAMESPACES].informer, NULL, ENTRY_CLUSTER_NAMESPACE);
}

static void
on_state(void *aux)
{
    struct routes_leader *leader = ((struct routes_watch *) aux)->leader;
    if (!leader->entry_cache && cluster_namespace(leader)) {
        leader->entry_cache = entry_cache_create(cluster_namespace(leader)->uid);
        entry_watches_restart(leader);
    }
    routes_reconcile_within(leader, 0, true);
}

struct routes_leader *
routes_leader_create(const struct job_context *context, struct lease *lease,
                     void (*changed)(void *aux), void *aux)
{
    struct routes_leader *leader = xmalloc(sizeof *leader);
    *leader = (struct routes_leader){
        .context = context, .lease = lease, .changed = changed, .aux = aux, .rng = clock_rng()};
    leader->lookups = catalog_create_worker(leader);
    leader->parents = entries_create_parent_worker(leader);
    leader->orphans = entries_create_orphan_worker(leader);
    leader->statuses = statuses_create_worker(leader);
    entry_watches_init(leader);
    routes_reconcile_init(leader);

    for (enum watched which = 0; which < N_WATCHED; which++) {
        struct informer_spec spec = {
            .kind = &watched[which].kind,
            .view = watched[which].view,
            .consistent = true,
            .optional = which < WATCH_SERVICES,
            .quiet = true,
            .changed = on_change,
            .state_changed = on_state,
            .aux = &leader->watches[which],
        };
        leader->watches[which].leader = leader;
        leader->watches[which].informer = informer_create(context->kube, &spec);
    }
    return leader;
}

void
routes_leader_destroy(struct routes_leader *leader)
{
    if (!leader) {
        return;
    }
    worker_destroy(leader->lookups);
    worker_destroy(leader->parents);
    worker_destroy(leader->orphans);
    worker_destroy(leader->statuses);
    for (enum watched which = 0; which < N_WATCHED; which++) {
        informer_destroy(leader->watches[which].informer);
        dict_clear(&leader->watches[which].changed, NULL);
    }
    entry_watches_clear(leader);
    catalog_clear(leader);
    routes_reconcile_clear(leader);
    entry_cache_destroy(leader->entry_cache);
    dict_clear(&leader->failures, free);
    problem_set_clear(leader->context->problem_set, ROUTES_JOB);
    free(leader);
}

void
routes_leader_relist(struct routes_leader *leader)
{
    if (leader->entry_cache) {
        entry_watches_restart(leader);
    }
    routes_reconcile_within(leader, 0, true);
}

bool
routes_leader_is_informed(const struct routes_leader *leader)
{
    for (enum watched which = 0; which < N_WATCHED; which++) {
        const struct informer *informer = leader->watches[which].informer;
        if (!informer_listed(informer) && (which == WATCH_ROUTES || !informer_missing(informer))) {
            return false;
        }
    }
    return leader->entry_cache && entry_watches_are_listed(leader);
}

bool
routes_leader_is_synced(const struct routes_leader *leader)
{
    return leader->plan && routes_leader_is_informed(leader) && !timer_is_set(&leader->reconcile) &&
           !worker_pending(leader->lookups) && !worker_pending(leader->parents) &&
           !worker_pending(leader->orphans) && !worker_pending(leader->statuses);
}

const char *
routes_leader_error(const struct routes_leader *leader)
{
    for (enum watched which = 0; which < N_WATCHED; which++) {
        if (informer_error(leader->watches[which].informer)) {
            return informer_error(leader->watches[which].informer);
        }
    }
    if (!leader->entry_cache && informer_listed(leader->watches[WATCH_NAMESPACES].informer)) {
        return "there is no Namespace " ENTRY_CLUSTER_NAMESPACE ", whose UID marks our entries";
    }
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        if (leader->entry_watches[kind].error) {
            return leader->entry_watches[kind].error;
        }
    }
    return dict_count(&leader->failures) ? dict_first(&leader->failures)->value : NULL;
}

struct route_inputs
routes_leader_inputs(const struct routes_leader *leader)
{
    const struct settings *settings = leader->context->settings;
    return (struct route_inputs){
        .classes = informer_objects(leader->watches[WATCH_CLASSES].informer),
        .gateways = informer_objects(leader->watches[WATCH_GATEWAYS].informer),
        .routes = informer_objects(leader->watches[WATCH_ROUTES].informer),
        .grants = informer_objects(leader->watches[WATCH_GRANTS].informer),
        .policies = informer_objects(leader->watches[WATCH_POLICIES].informer),
        .services = informer_objects(leader->watches[WATCH_SERVICES].informer),
        .namespaces = informer_objects(leader->watches[WATCH_NAMESPACES].informer),
        .cluster = entry_cache_cluster(leader->entry_cache),
        .version = consul_client_version(leader->context->consul),
        .mirrors_namespaces = settings->sync.namespaces && settings->sync.namespace_mirroring,
        .unmatched_to_parent = settings->routes.unmatched == UNMATCHED_PARENT,
        .entry_cache = leader->entry_cache,
        .catalog = &leader->catalog,
    };
}

bool
routes_leader_may_write(void *aux, const char *key UNUSED)
{
    const struct routes_leader *leader = aux;
    return lease_held(leader->lease);
}

static void
note_failure(struct routes_leader *leader, const char *key, const char *failure)
{
    free(failure ? dict_put(&leader->failures, key, xstrdup(failure))
                 : dict_remove(&leader->failures, key));
}

void
routes_leader_finish(struct work_item *item, enum work_outcome outcome, const char *failure)
{
    struct routes_leader *leader = item->aux;
    note_failure(leader, item->key, failure);
    work_finish(item, outcome);
    leader->changed(leader->aux);
}

void
routes_leader_retry_after(struct work_item *item, int64_t delay, const char *failure)
{
    struct routes_leader *leader = item->aux;
    note_failure(leader, item->key, failure);
    work_retry_after(item, delay);
    leader->changed(leader->aux);
}

void
routes_leader_send(struct routes_leader *leader, struct calls *calls, struct consul_request request,
                   consul_done_fn *done, void *aux)
{
    const struct sync_options *sync = &leader->context->settings->sync;
    request.ns = sync->namespaces ? str_or(request.ns, sync->destination_namespace) : NULL;
    consul_send(leader->context->consul, calls, &request, done, aux);
}
