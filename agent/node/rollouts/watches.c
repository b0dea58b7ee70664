#include "agent/node/rollouts/watches.h"

#include <stdlib.h>

#include "agent/kube/informer.h"
#include "agent/node/rollouts/kinds.h"
#include "k8s/util/text.h"

struct sources {
    struct kube *kube;
    void (*changed)(void *aux);
    void *aux;

    struct informer *replica_sets;
    char *selector;
    struct dict objects; /* Of struct source, by target_key(). */
};

struct source {
    struct sources *sources;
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
    const struct sources *sources = aux;
    sources->changed(sources->aux);
}

static void
on_replica_set(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now UNUSED)
{
    on_state(aux);
}

static void
on_object_state(void *aux)
{
    const struct source *source = aux;
    on_state(source->sources);
}

static void
on_object(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now)
{
    struct source *source = aux;
    if (!now || informer_listing(source->informer) ||
        !version_is_later(version_of(source->learned), version_of((json_object *) now))) {
        json_object_put(STEAL(source->learned));
    }
    on_state(source->sources);
}

static struct source *
source_create(struct sources *sources, const struct target *target)
{
    struct source *source = xcalloc(1, sizeof *source);
    source->sources = sources;
    source->informer = informer_create(sources->kube, &(struct informer_spec){
                                                          .kind = target_kind(target),
                                                          .ns = target->ns,
                                                          .name = target->name,
                                                          .consistent = true,
                                                          .optional = true,
                                                          .quiet = true,
                                                          .changed = on_object,
                                                          .state_changed = on_object_state,
                                                          .aux = source,
                                                      });
    return source;
}

static void
source_destroy(void *aux)
{
    struct source *source = aux;
    informer_destroy(source->informer);
    json_object_put(source->learned);
    free(source);
}

/* The informer is narrowed to one name, so it has one object at most. */
static json_object *
source_watched(const struct source *source)
{
    const struct dict_entry *entry = dict_first(informer_objects(source->informer));
    return entry ? entry->value : NULL;
}

struct sources *
sources_create(struct kube *kube, void (*changed)(void *aux), void *aux)
{
    struct sources *sources = xmalloc(sizeof *sources);
    *sources = (struct sources){.kube = kube, .changed = changed, .aux = aux};
    return sources;
}

void
sources_destroy(struct sources *sources)
{
    if (sources) {
        informer_destroy(sources->replica_sets);
        free(sources->selector);
        dict_clear(&sources->objects, source_destroy);
        free(sources);
    }
}

static void
follow_replica_sets(struct sources *sources, const struct rollout *rollout)
{
    AUTO_FREE char *selector = replica_set_selector(rollout);
    if (str_eq(selector, sources->selector)) {
        return;
    }
    informer_destroy(sources->replica_sets);
    sources->replica_sets = informer_create(sources->kube, &(struct informer_spec){
                                                               .kind = &kube_replica_sets,
                                                               .ns = rollout->meta.ns,
                                                               .label_selector = selector,
                                                               .view = &replica_set_view,
                                                               .consistent = true,
                                                               .quiet = true,
                                                               .changed = on_replica_set,
                                                               .state_changed = on_state,
                                                               .aux = sources,
                                                           });
    xreplace(&sources->selector, STEAL(selector));
}

void
sources_follow(struct sources *sources, const struct rollout *rollout)
{
    follow_replica_sets(sources, rollout);

    struct dict wanted = {0};
    for (size_t i = 0; i < rollout->router.n_targets; i++) {
        const struct target *target = &rollout->router.targets[i];
        struct source *source = dict_remove(&sources->objects, target->key);
        dict_put(&wanted, target->key, source ? source : source_create(sources, target));
    }
    dict_clear(&sources->objects, source_destroy);
    sources->objects = wanted;
}

static struct readiness
readiness_of(const struct informer *informer, const char *what)
{
    const struct dict_entry *too_large = dict_first(informer_unreadable(informer));
    const char *error = informer_error(informer);
    if (informer_missing(informer)) {
        return (struct readiness){.state = SOURCES_NO_ISTIO};
    }
    if (informer_error_status(informer) == 403) {
        return (struct readiness){SOURCES_FORBIDDEN, what, error};
    }
    if (too_large) {
        return (struct readiness){SOURCES_UNREADABLE, what, too_large->value};
    }
    if (!informer_listed(informer)) {
        return (struct readiness){error ? SOURCES_UNREADABLE : SOURCES_LISTING, what, error};
    }
    return (struct readiness){.state = SOURCES_READY};
}

struct readiness
sources_readiness(const struct sources *sources)
{
    struct readiness worst = readiness_of(sources->replica_sets, "its ReplicaSets");
    DICT_FOR_EACH (entry, &sources->objects) {
        const struct source *source = entry->value;
        struct readiness readiness = readiness_of(source->informer, entry->key);

        /* Waiting for every first answer keeps the complaint the same from one try to the next. */
        if (worst.state == SOURCES_READY || readiness.state == SOURCES_LISTING) {
            worst = readiness;
        }
    }
    return worst;
}

struct routing
sources_plan(const struct sources *sources, const struct rollout *rollout)
{
    struct dict objects = {0};
    DICT_FOR_EACH (entry, &sources->objects) {
        const struct source *source = entry->value;
        dict_put(&objects, entry->key, source->learned ? source->learned : source_watched(source));
    }
    struct routing_inputs inputs = {rollout, informer_objects(sources->replica_sets), &objects};
    struct routing routing = routing_plan(&inputs);
    dict_clear(&objects, NULL);
    return routing;
}

void
sources_learn(struct sources *sources, const struct target *target, json_object *object)
{
    struct source *source = sources ? dict_get(&sources->objects, target->key) : NULL;
    json_object *watched = source ? source_watched(source) : NULL;
    if (watched && version_is_later(version_of(object), version_of(watched))) {
        json_object_put(source->learned);
        source->learned = json_view.parse(object);
    }
}
