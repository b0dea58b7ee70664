#include "agent/node/rollouts/watches.h"

#include <stdlib.h>

#include "agent/node/rollouts/kinds.h"
#include "istio/backend.h"
#include "k8s/util/text.h"

struct rollout_watches {
    struct kube *kube;
    void (*changed)(void *aux);
    void *aux;

    struct informer *replica_sets;
    char *selector;
    struct dict objects; /* Of struct target_watch, by target_key(). */
};

struct target_watch {
    struct rollout_watches *watches;
    struct informer *informer;
    json_object *learned; /* From a reply; dropped when the watch catches up. */
};

static const char *
version_of(json_object *object)
{
    return js_string(object, "metadata.resourceVersion");
}

static void
on_state(void *aux)
{
    const struct rollout_watches *watches = aux;
    watches->changed(watches->aux);
}

static void
on_replica_set(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now UNUSED)
{
    on_state(aux);
}

static void
on_object_state(void *aux)
{
    const struct target_watch *watch = aux;
    on_state(watch->watches);
}

static void
on_object(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now)
{
    struct target_watch *watch = aux;
    if (!now || informer_listing(watch->informer) ||
        !version_is_later(version_of(watch->learned), version_of((json_object *) now))) {
        json_object_put(STEAL(watch->learned));
    }
    on_state(watch->watches);
}

static struct target_watch *
target_watch_create(struct rollout_watches *watches, const struct target *target)
{
    struct target_watch *watch = xcalloc(1, sizeof *watch);
    watch->watches = watches;
    watch->informer =
        informer_create(watches->kube, &(struct informer_spec){
                                           .kind = target_kind(target),
                                           .ns = target->ns,
                                           .name = target->name,
                                           .consistent = true,
                                           .optional = target_kind(target) != &kube_services,
                                           .quiet = true,
                                           .changed = on_object,
                                           .state_changed = on_object_state,
                                           .aux = watch,
                                       });
    return watch;
}

static void
target_watch_destroy(void *aux)
{
    struct target_watch *watch = aux;
    informer_destroy(watch->informer);
    json_object_put(watch->learned);
    free(watch);
}

/* The informer is narrowed to one name, so it has one object at most. */
static json_object *
target_watch_watched(const struct target_watch *watch)
{
    const struct dict_entry *entry = dict_first(informer_objects(watch->informer));
    return entry ? entry->value : NULL;
}

struct rollout_watches *
rollout_watches_create(struct kube *kube, void (*changed)(void *aux), void *aux)
{
    struct rollout_watches *watches = xmalloc(sizeof *watches);
    *watches = (struct rollout_watches){.kube = kube, .changed = changed, .aux = aux};
    return watches;
}

void
rollout_watches_destroy(struct rollout_watches *watches)
{
    if (watches) {
        informer_destroy(watches->replica_sets);
        free(watches->selector);
        dict_clear(&watches->objects, target_watch_destroy);
        free(watches);
    }
}

static void
follow_replica_sets(struct rollout_watches *watches, const struct rollout *rollout)
{
    AUTO_FREE char *selector = replica_set_selector(rollout);
    if (str_eq(selector, watches->selector)) {
        return;
    }
    informer_destroy(watches->replica_sets);
    watches->replica_sets = informer_create(watches->kube, &(struct informer_spec){
                                                               .kind = &kube_replica_sets,
                                                               .ns = rollout->meta.ns,
                                                               .label_selector = selector,
                                                               .view = &replica_set_view,
                                                               .consistent = true,
                                                               .quiet = true,
                                                               .changed = on_replica_set,
                                                               .state_changed = on_state,
                                                               .aux = watches,
                                                           });
    xreplace(&watches->selector, STEAL(selector));
}

void
rollout_watches_follow(struct rollout_watches *watches, const struct rollout *rollout)
{
    follow_replica_sets(watches, rollout);

    struct dict wanted = {0};
    for (size_t i = 0; i < rollout->n_inputs; i++) {
        const struct target *target = rollout->inputs[i];
        struct target_watch *watch = dict_remove(&watches->objects, target->key);
        dict_put(&wanted, target->key, watch ? watch : target_watch_create(watches, target));
    }
    dict_clear(&watches->objects, target_watch_destroy);
    watches->objects = wanted;
}

void
rollout_watches_add_state(const struct rollout_watches *watches, struct cache_state *state)
{
    informer_add_state(watches->replica_sets, state);
    DICT_FOR_EACH (entry, &watches->objects) {
        const struct target_watch *watch = entry->value;
        informer_add_state(watch->informer, state);
    }
}

static struct hold
hold_of(const struct informer *informer)
{
    const struct dict_entry *too_large = dict_first(informer_unreadable(informer));
    if (informer_missing(informer)) {
        return (struct hold){REASON_ISTIO_NOT_INSTALLED,
                             "the cluster does not serve networking.istio.io/v1beta1"};
    }
    if (informer_freshness(informer) == FRESHNESS_UNKNOWN && !informer_error(informer)) {
        return (struct hold){REASON_LOADING, "its ReplicaSets and Istio objects are being read"};
    }
    return too_large ? (struct hold){REASON_UNREADABLE, too_large->value} : (struct hold){0};
}

struct hold
rollout_watches_hold(const struct rollout_watches *watches)
{
    struct hold worst = hold_of(watches->replica_sets);
    DICT_FOR_EACH (entry, &watches->objects) {
        const struct target_watch *watch = entry->value;
        struct hold hold = hold_of(watch->informer);

        /* Waiting for every first answer keeps the complaint the same from one try to the next. */
        if (!worst.reason || hold.reason == REASON_LOADING) {
            worst = hold;
        }
    }
    return worst;
}

struct routing
rollout_watches_plan(const struct rollout_watches *watches, const struct rollout *rollout)
{
    struct dict objects = {0};
    DICT_FOR_EACH (entry, &watches->objects) {
        const struct target_watch *watch = entry->value;
        dict_put(&objects, entry->key,
                 watch->learned ? watch->learned : target_watch_watched(watch));
    }
    struct routing_inputs inputs = {rollout, informer_objects(watches->replica_sets), &objects};
    struct routing routing = routing_plan(&istio_backend, &inputs);
    dict_clear(&objects, NULL);
    return routing;
}

void
rollout_watches_learn(struct rollout_watches *watches, const struct target *target,
                      json_object *object)
{
    struct target_watch *watch = watches ? dict_get(&watches->objects, target->key) : NULL;
    json_object *watched = watch ? target_watch_watched(watch) : NULL;
    if (watched && version_is_later(version_of(object), version_of(watched))) {
        json_object_put(watch->learned);
        watch->learned = json_view.parse(object);
    }
}
