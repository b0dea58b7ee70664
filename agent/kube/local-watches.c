#include "agent/kube/local-watches.h"

#include <stdlib.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/watch/store.h"

/* Every node holds them, and their index takes about three times as much again. */
#define SLICES_BUDGET (INFORMER_BUDGET / 2)

/* A namespace's Services are watched a little past its last pod, so that replacing that pod does
 * not cost a list. */
#define LINGER SECONDS(3)

struct service_watch {
    struct local_watches *local;
    char *ns;
    struct informer *informer;
    struct timer linger;
};

struct local_watches {
    struct ev_loop *loop;
    struct kube *kube;
    struct node_cache *cache;
    struct hooks hooks;
    struct informer *pods, *slices, *namespaces;
    struct dict services; /* namespace -> struct service_watch */
};

static void
tell_change(struct local_watches *local, const struct informer *informer, struct local_event event)
{
    const struct meta *old = event.old, *now = event.now;
    if (old && now && str_eq(old->version, now->version) && str_eq(old->uid, now->uid)) {
        return; /* A new list has brought the same object again. */
    }
    event.watched = !informer_listing(informer);
    hooks_run(&local->hooks, &event);
}

static void
on_state(void *aux)
{
    struct local_watches *local = aux;
    hooks_run(&local->hooks, &(struct local_event){.type = LOCAL_STATE});
}

static void
on_service(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    struct service_watch *watch = aux;
    node_cache_set_service(watch->local->cache, old, now);
    tell_change(watch->local, watch->informer,
                (struct local_event){.type = LOCAL_SERVICE, .old = old, .now = now});
}

static void
on_services_state(void *aux)
{
    struct service_watch *watch = aux;
    hooks_run(&watch->local->hooks, &(struct local_event){.type = LOCAL_STATE, .ns = watch->ns});
}

static void
service_watch_destroy(void *value)
{
    struct service_watch *watch = value;
    DICT_FOR_EACH (entry, informer_objects(watch->informer)) {
        node_cache_set_service(watch->local->cache, entry->value, NULL);
    }
    informer_destroy(watch->informer);
    timer_stop(&watch->linger);
    free(watch->ns);
    free(watch);
}

static void
on_linger_over(void *aux)
{
    struct service_watch *watch = aux;
    service_watch_destroy(dict_remove(&watch->local->services, watch->ns));
}

static void
follow_namespace(struct local_watches *local, const char *ns)
{
    struct service_watch *watch = dict_get(&local->services, ns);
    if (!watch) {
        watch = xcalloc(1, sizeof *watch);
        watch->local = local;
        watch->ns = xstrdup(ns);
        watch->informer = informer_create(local->kube, &(struct informer_spec){
                                                           .kind = &kube_services,
                                                           .ns = ns,
                                                           .view = &service_view,
                                                           .changed = on_service,
                                                           .state_changed = on_services_state,
                                                           .aux = watch,
                                                       });
        timer_init(&watch->linger, local->loop, on_linger_over, watch);
        dict_put(&local->services, ns, watch);
    }
    if (dict_count(node_cache_pods_in(local->cache, ns))) {
        timer_stop(&watch->linger);
    } else {
        timer_set(&watch->linger, LINGER);
    }
}

static void
on_pod(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    struct local_watches *local = aux;
    const struct pod *pod = now ? now : old;
    node_cache_set_pod(local->cache, old, now);
    follow_namespace(local, pod->meta.ns);
    tell_change(local, local->pods,
                (struct local_event){.type = LOCAL_POD, .old = old, .now = now});
}

static void
on_slice(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    struct local_watches *local = aux;
    node_cache_set_slice(local->cache, old, now);
    tell_change(local, local->slices,
                (struct local_event){.type = LOCAL_SLICE, .old = old, .now = now});
}

static void
on_namespace(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    struct local_watches *local = aux;
    node_cache_set_namespace(local->cache, old, now);
    tell_change(local, local->namespaces,
                (struct local_event){.type = LOCAL_NAMESPACE, .old = old, .now = now});
}

static struct informer *
watch_kind(struct local_watches *local, struct informer_spec spec)
{
    spec.state_changed = on_state;
    spec.aux = local;
    return informer_create(local->kube, &spec);
}

struct local_watches *
local_create(struct ev_loop *loop, struct kube *kube, const char *node)
{
    struct local_watches *local = xcalloc(1, sizeof *local);
    local->loop = loop;
    local->kube = kube;
    local->cache = node_cache_create();

    local->namespaces = watch_kind(local, (struct informer_spec){.kind = &kube_namespaces,
                                                                 .view = &namespace_view,
                                                                 .changed = on_namespace});
    if (!node) {
        return local;
    }

    AUTO_TEXT struct text on_node = {0};
    informer_put_field(&on_node, "spec.nodeName", node);
    local->pods = watch_kind(local, (struct informer_spec){.kind = &kube_pods,
                                                           .field_selector = on_node.data,
                                                           .view = &pod_view,
                                                           .budget = 2 * INFORMER_BUDGET,
                                                           .changed = on_pod});
    local->slices = watch_kind(local, (struct informer_spec){.kind = &kube_slices,
                                                             .label_selector = SLICES_NOT_DERIVED,
                                                             .view = &slice_view,
                                                             .budget = SLICES_BUDGET,
                                                             .changed = on_slice});
    return local;
}

void
local_destroy(struct local_watches *local)
{
    if (local) {
        dict_clear(&local->services, service_watch_destroy);
        node_cache_destroy(local->cache);
        informer_destroy(local->pods);
        informer_destroy(local->slices);
        informer_destroy(local->namespaces);
        free(local);
    }
}

const struct node_cache *
local_cache(const struct local_watches *local)
{
    return local->cache;
}

struct hooks *
local_hooks(struct local_watches *local)
{
    return &local->hooks;
}

static bool
is_settled(const struct informer *informer)
{
    return informer_listed(informer) || informer_error(informer);
}

static bool
all_needed(const struct local_watches *local, bool (*test)(const struct informer *))
{
    DICT_FOR_EACH (entry, &local->services) {
        const struct service_watch *watch = entry->value;
        if (!timer_is_set(&watch->linger) && !test(watch->informer)) {
            return false;
        }
    }
    return test(local->namespaces) && (!local->pods || (test(local->pods) && test(local->slices)));
}

bool
local_listed(const struct local_watches *local)
{
    return local_has_listed(local, &kube_pods) && local_has_listed(local, &kube_slices) &&
           local_has_listed(local, &kube_namespaces);
}

bool
local_synced(const struct local_watches *local)
{
    return all_needed(local, informer_listed);
}

struct cache_state
local_state(const struct local_watches *local)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    if (local->pods) {
        informer_add_state(local->pods, &state);
        informer_add_state(local->slices, &state);
    }
    informer_add_state(local->namespaces, &state);
    DICT_FOR_EACH (entry, &local->services) {
        const struct service_watch *watch = entry->value;
        if (!timer_is_set(&watch->linger)) {
            informer_add_state(watch->informer, &state);
        }
    }
    return state;
}

bool
local_settled(const struct local_watches *local)
{
    return all_needed(local, is_settled);
}

static const struct informer *
informer_for(const struct local_watches *local, const struct kube_kind *kind, const char *ns)
{
    if (kind == &kube_services) {
        const struct service_watch *watch = dict_get(&local->services, ns);
        return watch ? watch->informer : NULL;
    }
    return kind == &kube_pods     ? local->pods
           : kind == &kube_slices ? local->slices
                                  : local->namespaces;
}

bool
local_has_listed(const struct local_watches *local, const struct kube_kind *kind)
{
    const struct informer *informer = informer_for(local, kind, NULL);
    return !informer || informer_listed(informer);
}

bool
local_services_listed(const struct local_watches *local, const char *ns)
{
    const struct informer *informer = informer_for(local, &kube_services, ns);
    return informer && informer_listed(informer);
}

bool
local_unreadable(const struct local_watches *local, const struct kube_kind *kind, const char *ns,
                 const char *name)
{
    const struct informer *informer = informer_for(local, kind, ns);
    return informer && informer_doubts(informer, ns, name);
}

const char *
local_version(const struct local_watches *local, const struct kube_kind *kind, const char *ns,
              const char *name)
{
    const struct informer *informer = informer_for(local, kind, ns);
    const struct meta *meta = informer ? informer_get(informer, ns, name) : NULL;
    return meta ? meta->version : NULL;
}
