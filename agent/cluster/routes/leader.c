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
term_kind(enum watched which)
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
    struct term_watch *watch = aux;
    enum watched which = (enum watched)(watch - watch->term->watches);
    if (alters_plan(which, old, now)) {
        if (watch->term->plan) {
            dict_put(&watch->changed, key, NULL);
        }
        review_within(watch->term, 0, true);
    } else if (which <= WATCH_ROUTES) {
        review_within(watch->term, REVIEW_LATER, false);
    }
}

static const struct meta *
cluster_namespace(const struct term *term)
{
    return informer_get(term->watches[WATCH_NAMESPACES].informer, NULL, ENTRY_CLUSTER_NAMESPACE);
}

static void
on_state(void *aux)
{
    struct term *term = ((struct term_watch *) aux)->term;
    if (!term->mirror && cluster_namespace(term)) {
        term->mirror = mirror_create(cluster_namespace(term)->uid);
        feeds_restart(term);
    }
    review_within(term, 0, true);
}

struct term *
term_create(struct agent *agent, struct lease *lease, void (*changed)(void *aux), void *aux)
{
    struct term *term = xmalloc(sizeof *term);
    *term = (struct term){
        .agent = agent, .lease = lease, .changed = changed, .aux = aux, .rng = clock_rng()};
    term->lookups = catalog_create_writer(term);
    term->parents = entries_create_parent_writer(term);
    term->orphans = entries_create_orphan_writer(term);
    term->statuses = statuses_create_writer(term);
    feeds_init(term);
    review_init(term);

    for (enum watched which = 0; which < N_WATCHED; which++) {
        struct informer_spec spec = {
            .kind = &watched[which].kind,
            .view = watched[which].view,
            .consistent = true,
            .optional = which < WATCH_SERVICES,
            .quiet = true,
            .changed = on_change,
            .state_changed = on_state,
            .aux = &term->watches[which],
        };
        term->watches[which].term = term;
        term->watches[which].informer = informer_create(agent->kube, &spec);
    }
    return term;
}

void
term_destroy(struct term *term)
{
    if (!term) {
        return;
    }
    writer_destroy(term->lookups);
    writer_destroy(term->parents);
    writer_destroy(term->orphans);
    writer_destroy(term->statuses);
    for (enum watched which = 0; which < N_WATCHED; which++) {
        informer_destroy(term->watches[which].informer);
        dict_clear(&term->watches[which].changed, NULL);
    }
    feeds_clear(term);
    catalog_clear(term);
    review_clear(term);
    mirror_destroy(term->mirror);
    dict_clear(&term->failures, free);
    board_clear(term->agent->board, ROUTES_JOB);
    free(term);
}

void
term_relist(struct term *term)
{
    if (term->mirror) {
        feeds_restart(term);
    }
    review_within(term, 0, true);
}

bool
term_is_informed(const struct term *term)
{
    for (enum watched which = 0; which < N_WATCHED; which++) {
        const struct informer *informer = term->watches[which].informer;
        if (!informer_listed(informer) && (which == WATCH_ROUTES || !informer_missing(informer))) {
            return false;
        }
    }
    return term->mirror && feeds_are_listed(term);
}

bool
term_is_synced(const struct term *term)
{
    return term->plan && term_is_informed(term) && !timer_is_set(&term->review) &&
           !writer_pending(term->lookups) && !writer_pending(term->parents) &&
           !writer_pending(term->orphans) && !writer_pending(term->statuses);
}

const char *
term_error(const struct term *term)
{
    for (enum watched which = 0; which < N_WATCHED; which++) {
        if (informer_error(term->watches[which].informer)) {
            return informer_error(term->watches[which].informer);
        }
    }
    if (!term->mirror && informer_listed(term->watches[WATCH_NAMESPACES].informer)) {
        return "there is no Namespace " ENTRY_CLUSTER_NAMESPACE ", whose UID marks our entries";
    }
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        if (term->feeds[kind].error) {
            return term->feeds[kind].error;
        }
    }
    return dict_count(&term->failures) ? dict_first(&term->failures)->value : NULL;
}

struct route_inputs
term_inputs(const struct term *term)
{
    const struct settings *settings = term->agent->settings;
    return (struct route_inputs){
        .classes = informer_objects(term->watches[WATCH_CLASSES].informer),
        .gateways = informer_objects(term->watches[WATCH_GATEWAYS].informer),
        .routes = informer_objects(term->watches[WATCH_ROUTES].informer),
        .grants = informer_objects(term->watches[WATCH_GRANTS].informer),
        .policies = informer_objects(term->watches[WATCH_POLICIES].informer),
        .services = informer_objects(term->watches[WATCH_SERVICES].informer),
        .namespaces = informer_objects(term->watches[WATCH_NAMESPACES].informer),
        .cluster = mirror_cluster(term->mirror),
        .version = consul_client_version(term->agent->consul),
        .mirrors_namespaces = settings->sync.namespaces && settings->sync.namespace_mirroring,
        .unmatched_to_parent = settings->routes.unmatched == UNMATCHED_PARENT,
        .mirror = term->mirror,
        .catalog = &term->catalog,
    };
}

bool
term_may_write(void *aux, const char *key UNUSED)
{
    const struct term *term = aux;
    return lease_held(term->lease);
}

static void
note_failure(struct term *term, const char *key, const char *failure)
{
    free(failure ? dict_put(&term->failures, key, xstrdup(failure))
                 : dict_remove(&term->failures, key));
}

void
term_finish(struct write *write, enum write_outcome outcome, const char *failure)
{
    struct term *term = write->aux;
    note_failure(term, write->key, failure);
    write_finish(write, outcome);
    term->changed(term->aux);
}

void
term_retry_after(struct write *write, int64_t delay, const char *failure)
{
    struct term *term = write->aux;
    note_failure(term, write->key, failure);
    write_retry_after(write, delay);
    term->changed(term->aux);
}

void
term_send(struct term *term, struct calls *calls, struct consul_request request,
          consul_done_fn *done, void *aux)
{
    const struct sync_options *sync = &term->agent->settings->sync;
    request.ns = sync->namespaces ? str_or(request.ns, sync->destination_namespace) : NULL;
    consul_send(term->agent->consul, calls, &request, done, aux);
}
