#include "agent/cluster/routes/pod-watches.h"

#include <stdlib.h>

/* Some 20,000 pods. */
#define NAMESPACE_BUDGET ((size_t) 16 << 20)

struct pod_watch {
    struct pod_watches *all;
    struct informer *informer;
    struct census *census;
    bool asked;
};

struct pod_watches {
    struct kube *kube;
    const struct dict *services;
    struct dict by_namespace;
    void (*changed)(void *aux);
    void *aux;
};

struct pod_watches *
pod_watches_create(struct kube *kube, const struct dict *services, void (*changed)(void *aux),
                   void *aux)
{
    struct pod_watches *all = xmalloc(sizeof *all);
    *all = (struct pod_watches){.kube = kube, .services = services, .changed = changed, .aux = aux};
    return all;
}

static void
watch_destroy(void *pointer)
{
    struct pod_watch *watch = pointer;
    census_destroy(watch->census);
    informer_destroy(watch->informer);
    free(watch);
}

void
pod_watches_destroy(struct pod_watches *all)
{
    if (all) {
        dict_clear(&all->by_namespace, watch_destroy);
        free(all);
    }
}

static void
on_state(void *aux)
{
    const struct pod_watch *watch = aux;
    census_note_change(watch->census, true); /* The unreadable pods may be others. */
    watch->all->changed(watch->all->aux);
}

static void
on_change(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    struct pod_watch *watch = aux;
    const struct backend_pod *before = old, *after = now;
    bool matters = !before || !after || before->hash != after->hash;
    census_note_change(watch->census, matters);
    if (matters) {
        watch->all->changed(watch->all->aux);
    }
}

struct census *
pod_watches_census(struct pod_watches *all, const char *ns)
{
    struct pod_watch *watch = dict_get(&all->by_namespace, ns);
    if (!watch) {
        watch = xmalloc(sizeof *watch);
        struct informer_spec spec = {
            .kind = &kube_pods,
            .ns = ns,
            .view = &backend_pod_view,
            .budget = NAMESPACE_BUDGET,
            .consistent = true,
            .quiet = true,
            .changed = on_change,
            .state_changed = on_state,
            .aux = watch,
        };
        *watch = (struct pod_watch){.all = all, .informer = informer_create(all->kube, &spec)};
        watch->census = census_create(ns, informer_objects(watch->informer),
                                      informer_unreadable(watch->informer), all->services);
        dict_put(&all->by_namespace, ns, watch);
    }
    watch->asked = true;
    return informer_freshness(watch->informer) == FRESHNESS_CURRENT ? watch->census : NULL;
}

void
pod_watches_end_round(struct pod_watches *all)
{
    DICT_FOR_EACH (item, &all->by_namespace) {
        struct pod_watch *watch = item->value;
        if (!watch->asked) {
            watch_destroy(dict_remove(&all->by_namespace, item->key));
            continue;
        }
        watch->asked = false;
        if (informer_freshness(watch->informer) == FRESHNESS_CURRENT) {
            census_end_round(watch->census);
        }
    }
}

void
pod_watches_note_service(struct pod_watches *all, const char *ns, bool matters)
{
    const struct pod_watch *watch = dict_get(&all->by_namespace, ns);
    if (watch) {
        census_note_change(watch->census, matters);
    }
}

struct cache_state
pod_watches_state(const struct pod_watches *all)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    DICT_FOR_EACH (item, &all->by_namespace) {
        informer_add_state(((const struct pod_watch *) item->value)->informer, &state);
    }
    return state;
}
