#include "agent/cluster/routes/watches.h"

#include <stdlib.h>
#include <string.h>

#include "agent/cluster/routes/pod-watches.h"

enum watched {
    WATCH_CLASSES = STATUS_CLASS,
    WATCH_GATEWAYS = STATUS_GATEWAY,
    WATCH_ROUTES = STATUS_ROUTE,
    WATCH_GRANTS,
    WATCH_POLICIES,
    WATCH_SERVICES,
    WATCH_NAMESPACES,
    N_WATCHED
};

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

struct routes_watch {
    struct routes_watches *all;
    struct informer *informer;
    struct dict unknown; /* Namespaces with objects that have been unreadable since before the first
                            plan. */
    struct dict newer;   /* The keys whose spec is newer than the plan. */
};

struct routes_watches {
    struct routes_watch of[N_WATCHED];
    struct pod_watches *pods;
    bool planned;
    void (*changed)(void *aux, bool replan);
    void *aux;
};

const struct kube_kind *
routes_kind(enum status_kind kind)
{
    return &watched[kind].kind;
}

static bool
same_ports(const struct service_port *a, const struct service_port *b)
{
    return a->port.number == b->port.number && a->port.protocol == b->port.protocol &&
           str_eq(a->port.name, b->port.name) && a->target.number == b->target.number &&
           str_eq(a->target.name, b->target.name) && str_eq(a->app_protocol, b->app_protocol);
}

static bool
same_services(const struct service *a, const struct service *b)
{
    bool same = strmap_equal(&a->meta.annotations, &b->meta.annotations) &&
                strmap_equal(&a->meta.labels, &b->meta.labels) &&
                strmap_equal(&a->selector, &b->selector) && str_eq(a->cluster_ip, b->cluster_ip) &&
                a->external_name == b->external_name &&
                a->publish_not_ready == b->publish_not_ready && a->n_ports == b->n_ports;
    for (size_t i = 0; same && i < a->n_ports; i++) {
        same = same_ports(&a->ports[i], &b->ports[i]);
    }
    return same;
}

/* An annotation does not change the generation. */
static bool
same_extra_ports(const struct gateway *a, const struct gateway *b)
{
    return !memcmp(a->extra_ports, b->extra_ports, sizeof a->extra_ports) &&
           str_eq(a->bad_extra_port, b->bad_extra_port);
}

/* Most changes are the echo of a status, or touch a part of a Service that routes do not read. */
static bool
alters_plan(enum watched which, const void *old, const void *now)
{
    const struct meta *before = old, *after = now;
    if (!old || !now || !str_eq(before->uid, after->uid)) {
        return true;
    } else if (which <= WATCH_ROUTES) {
        return ((const struct api_object *) old)->generation !=
                   ((const struct api_object *) now)->generation ||
               (which == WATCH_GATEWAYS && !same_extra_ports(old, now));
    }
    return which != WATCH_SERVICES || !same_services(old, now);
}

static void
on_change(void *aux, const char *key, const void *old, const void *now)
{
    struct routes_watch *watch = aux;
    struct routes_watches *all = watch->all;
    enum watched which = (enum watched)(watch - all->of);
    bool replan = alters_plan(which, old, now);
    if (which == WATCH_SERVICES) {
        pod_watches_note_service(all->pods, ((const struct meta *) (now ? now : old))->ns, replan);
    }
    if (replan && all->planned && which <= WATCH_ROUTES) {
        dict_put(&watch->newer, key, NULL);
    }
    if (replan || which <= WATCH_ROUTES) {
        all->changed(all->aux, replan);
    }
}

/* No entry rests on an object that came after the first plan and was never read. */
static void
find_unknown(struct routes_watch *watch)
{
    struct dict unknown = {0};
    DICT_FOR_EACH (object, informer_unreadable(watch->informer)) {
        AUTO_FREE char *ns = xmemdup0(object->key, strcspn(object->key, "/"));
        if (!dict_has(informer_objects(watch->informer), object->key) &&
            (!watch->all->planned || dict_has(&watch->unknown, ns))) {
            dict_put(&unknown, ns, NULL);
        }
    }
    dict_clear(&watch->unknown, NULL);
    watch->unknown = unknown;
}

static void
on_state(void *aux)
{
    struct routes_watch *watch = aux;
    const struct routes_watches *all = watch->all;
    if (!all->planned || dict_count(&watch->unknown)) {
        find_unknown(watch);
    }
    all->changed(all->aux, true);
}

static void
on_pods(void *aux)
{
    const struct routes_watches *all = aux;
    all->changed(all->aux, true);
}

static struct census *
find_census(void *pods, const char *ns)
{
    return pod_watches_census(pods, ns);
}

struct routes_watches *
routes_watches_create(struct kube *kube, void (*changed)(void *aux, bool replan), void *aux)
{
    struct routes_watches *all = xmalloc(sizeof *all);
    *all = (struct routes_watches){.changed = changed, .aux = aux};
    for (enum watched which = 0; which < N_WATCHED; which++) {
        struct informer_spec spec = {
            .kind = &watched[which].kind,
            .view = watched[which].view,
            .consistent = true,
            .optional = which < WATCH_SERVICES,
            .quiet = true,
            .changed = on_change,
            .state_changed = on_state,
            .aux = &all->of[which],
        };
        all->of[which].all = all;
        all->of[which].informer = informer_create(kube, &spec);
    }
    all->pods =
        pod_watches_create(kube, informer_objects(all->of[WATCH_SERVICES].informer), on_pods, all);
    return all;
}

void
routes_watches_destroy(struct routes_watches *all)
{
    if (!all) {
        return;
    }
    pod_watches_destroy(all->pods);
    for (int which = 0; which < N_WATCHED; which++) {
        informer_destroy(all->of[which].informer);
        dict_clear(&all->of[which].newer, NULL);
        dict_clear(&all->of[which].unknown, NULL);
    }
    free(all);
}

struct cache_state
routes_watches_state(const struct routes_watches *all)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    for (int which = 0; which < N_WATCHED; which++) {
        informer_add_state(all->of[which].informer, &state);
    }

    /* Without their CRD the job is about to stop, and leaves Consul as it is. */
    if (informer_missing(all->of[WATCH_ROUTES].informer)) {
        state.freshness = FRESHNESS_UNKNOWN;
    } else if (informer_listed(all->of[WATCH_NAMESPACES].informer) &&
               !routes_watches_cluster(all)) {
        state.freshness = FRESHNESS_UNKNOWN;
        state.error =
            "there is no Namespace " ENTRY_CLUSTER_NAMESPACE ", whose UID marks our entries";
    }
    return state;
}

struct cache_state
routes_watches_pods_state(const struct routes_watches *all)
{
    return pod_watches_state(all->pods);
}

const char *
routes_watches_cluster(const struct routes_watches *all)
{
    const struct meta *system =
        informer_get(all->of[WATCH_NAMESPACES].informer, NULL, ENTRY_CLUSTER_NAMESPACE);
    return system ? system->uid : NULL;
}

struct route_inputs
routes_watches_inputs(const struct routes_watches *all)
{
    return (struct route_inputs){
        .classes = informer_objects(all->of[WATCH_CLASSES].informer),
        .gateways = informer_objects(all->of[WATCH_GATEWAYS].informer),
        .routes = informer_objects(all->of[WATCH_ROUTES].informer),
        .grants = informer_objects(all->of[WATCH_GRANTS].informer),
        .policies = informer_objects(all->of[WATCH_POLICIES].informer),
        .services = informer_objects(all->of[WATCH_SERVICES].informer),
        .namespaces = informer_objects(all->of[WATCH_NAMESPACES].informer),
        .unknown_routes = &all->of[WATCH_ROUTES].unknown,
        .unknown_services = &all->of[WATCH_SERVICES].unknown,
        .unknown_grants = &all->of[WATCH_GRANTS].unknown,
        .census = find_census,
        .census_aux = all->pods,
    };
}

void
routes_watches_mark_planned(struct routes_watches *all)
{
    all->planned = true;
    pod_watches_end_round(all->pods);
    for (int which = 0; which <= WATCH_ROUTES; which++) {
        dict_clear(&all->of[which].newer, NULL);
    }
}

bool
routes_watches_is_newer(const struct routes_watches *all, enum status_kind kind, const char *key)
{
    return dict_has(&all->of[kind].newer, key);
}

const char *
routes_watches_unreadable(const struct routes_watches *all, const char *key)
{
    return dict_get(informer_unreadable(all->of[WATCH_ROUTES].informer), key);
}

bool
routes_watches_has_unknown(const struct routes_watches *all, const char *ns)
{
    for (int which = 0; which < N_WATCHED; which++) {
        if (dict_has(&all->of[which].unknown, ns)) {
            return true;
        }
    }
    return false;
}
