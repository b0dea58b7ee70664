#include "agent/node/rollouts/watches.h"

#include <stdlib.h>

#include "agent/node/rollouts/kinds.h"
#include "agent/runtime/clock.h"
#include "k8s/util/text.h"

#define REFUSED_RETRY SECONDS(15)
#define REPLICA_SETS_BUDGET ((size_t) 256 << 10)

struct rollout_watches {
    struct kube *kube;
    struct watch_budgets *budgets;
    char *ns;
    void (*changed)(void *aux);
    void *aux;

    struct informer *replica_sets;
    char *selector;
    struct dict objects; /* Of struct target_watch, by target_key(). */
    struct dict lent;    /* Their JSON, as last handed out. */
    size_t count;        /* Claimed of the budget. */
    bool too_many;
};

struct target_watch {
    struct rollout_watches *watches;
    struct informer *informer; /* NULL while it waits to be listed, or for room. */
    size_t listing;            /* Claimed of the budget. */
    int64_t retry_at;          /* When to see whether an object that was refused has shrunk. */
    const struct kube_kind *kind;

    /* The newest seen, by the watch or in a reply; NULL if it is absent or there was no room. */
    json_object *object;
    size_t cost, held;
};

/* An informer's view that only hands the object over, so that no second tree is held. */
struct parcel {
    json_object *object;
};

static void *
parcel_parse(json_object *object)
{
    struct parcel *parcel = xmalloc(sizeof *parcel);
    parcel->object = json_object_get(object);
    return parcel;
}

static void
parcel_destroy(void *view)
{
    struct parcel *parcel = view;
    if (parcel) {
        json_object_put(parcel->object);
        free(parcel);
    }
}

static const struct view_class parcel_view = {parcel_parse, parcel_destroy};

static const char *
version_of(json_object *object)
{
    return js_string(object, "metadata.resourceVersion");
}

/* 'object' is NULL if it is gone. */
static void
hold_object(struct target_watch *watch, json_object *object)
{
    const struct rollout_watches *watches = watch->watches;
    AUTO_JSON json_object *kept = object ? target_trim(watch->kind, object) : NULL;
    watch->cost = kept ? budget_cost(kept) : 0;
    json_object_put(STEAL(watch->object));
    if (budget_claim(&watches->budgets->memory, watches->ns, &watch->held, watch->cost)) {
        watch->object = STEAL(kept);
    }
}

static void
end_listing(struct target_watch *watch)
{
    budget_claim(&watch->watches->budgets->lists, watch->watches->ns, &watch->listing, 0);
}

static bool
is_refused(const struct target_watch *watch)
{
    return watch->cost > watch->held;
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
    struct target_watch *watch = aux;
    if (informer_freshness(watch->informer) != FRESHNESS_UNKNOWN ||
        informer_error(watch->informer)) {
        end_listing(watch);
    }
    if (informer_listed(watch->informer) && !dict_count(informer_objects(watch->informer))) {
        hold_object(watch, NULL); /* It may have gone while it was refused. */
    }
    on_state(watch->watches);
}

static void
on_object(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now)
{
    struct target_watch *watch = aux;
    AUTO_JSON json_object *object = now ? STEAL(((struct parcel *) now)->object) : NULL;
    if (informer_listing(watch->informer) ||
        !version_is_later(version_of(watch->object), version_of(object))) {
        hold_object(watch, object);
    }
    on_state(watch->watches);
}

/* Starts the watch when its turn has come, and stops it while its object has no room: otherwise
 * each edit of that object would still be buffered and parsed, once for every Rollout that names
 * it. */
static void
tend(struct target_watch *watch, const struct target *target)
{
    const struct rollout_watches *watches = watch->watches;
    if (watch->informer) {
        if (is_refused(watch) && !watch->listing) {
            informer_destroy(STEAL(watch->informer));
            watch->retry_at = clock_now() + REFUSED_RETRY;
        }
        return;
    }
    bool due = !is_refused(watch) || clock_now() >= watch->retry_at ||
               budget_has_room(&watches->budgets->memory, watches->ns, watch->cost);
    if (due && budget_claim(&watches->budgets->lists, watches->ns, &watch->listing, 1)) {
        struct informer_spec spec = {
            .kind = watch->kind,
            .view = &parcel_view,
            .ns = target->ns,
            .name = target->name,
            .consistent = true,
            .optional = watch->kind != &kube_services,
            .quiet = true,
            .changed = on_object,
            .state_changed = on_object_state,
            .aux = watch,
        };
        watch->informer = informer_create(watches->kube, &spec);
    }
}

static void
target_watch_destroy(void *aux)
{
    struct target_watch *watch = aux;
    informer_destroy(watch->informer);
    hold_object(watch, NULL);
    end_listing(watch);
    free(watch);
}

struct rollout_watches *
rollout_watches_create(struct kube *kube, struct watch_budgets *budgets, const char *ns,
                       void (*changed)(void *aux), void *aux)
{
    struct rollout_watches *watches = xmalloc(sizeof *watches);
    *watches = (struct rollout_watches){
        .kube = kube, .budgets = budgets, .ns = xstrdup(ns), .changed = changed, .aux = aux};
    return watches;
}

void
rollout_watches_destroy(struct rollout_watches *watches)
{
    if (watches) {
        informer_destroy(watches->replica_sets);
        free(watches->selector);
        dict_clear(&watches->objects, target_watch_destroy);
        budget_claim(&watches->budgets->count, watches->ns, &watches->count, 0);
        dict_clear(&watches->lent, NULL);
        free(watches->ns);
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
                                                               .budget = REPLICA_SETS_BUDGET,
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

    watches->too_many = !budget_claim(&watches->budgets->count, watches->ns, &watches->count,
                                      rollout->router.n_targets);

    struct dict wanted = {0};
    for (size_t i = 0; !watches->too_many && i < rollout->n_inputs; i++) {
        const struct target *target = rollout->inputs[i];
        struct target_watch *watch = dict_remove(&watches->objects, target->key);
        if (!watch) {
            watch = xmalloc(sizeof *watch);
            *watch = (struct target_watch){.watches = watches, .kind = target_kind(target)};
        }
        tend(watch, target);
        dict_put(&wanted, target->key, watch);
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
        if (watch->informer) {
            informer_add_state(watch->informer, state);
        }
    }
}

bool
rollout_watches_are_queued(const struct rollout_watches *watches)
{
    DICT_FOR_EACH (entry, &watches->objects) {
        const struct target_watch *watch = entry->value;
        if (!watch->informer && !is_refused(watch)) {
            return true;
        }
    }
    return false;
}

static const struct hold loading = {REASON_LOADING,
                                    "its ReplicaSets and other objects are being read"};

static struct hold
hold_of(const struct informer *informer)
{
    const struct dict_entry *too_large = dict_first(informer_unreadable(informer));
    if (informer_missing(informer)) {
        return (struct hold){REASON_ISTIO_NOT_INSTALLED,
                             "the cluster does not serve networking.istio.io/v1beta1"};
    }
    if (informer_freshness(informer) == FRESHNESS_UNKNOWN && !informer_error(informer)) {
        return loading;
    }
    return too_large ? (struct hold){REASON_UNREADABLE, too_large->value} : (struct hold){0};
}

static struct hold
lack_of_room(const struct rollout_watches *watches, bool *own_fault)
{
    size_t cost = 0;
    bool refused = false;
    DICT_FOR_EACH (entry, &watches->objects) {
        const struct target_watch *watch = entry->value;
        cost += watch->cost;
        refused |= is_refused(watch);
    }
    *own_fault = cost > BUDGET_OBJECTS;
    const char *why = watches->too_many ? BUDGET_TOO_MANY
                      : !refused        ? NULL
                      : *own_fault      ? BUDGET_TOO_LARGE
                                        : BUDGET_USED_UP;
    return (struct hold){why ? REASON_OVER_BUDGET : REASON_NONE, why};
}

bool
rollout_watches_are_crowded_out(const struct rollout_watches *watches)
{
    bool own_fault;
    return lack_of_room(watches, &own_fault).reason && !own_fault;
}

struct hold
rollout_watches_hold(const struct rollout_watches *watches)
{
    struct hold worst = hold_of(watches->replica_sets);
    DICT_FOR_EACH (entry, &watches->objects) {
        const struct target_watch *watch = entry->value;
        struct hold hold = watch->informer     ? hold_of(watch->informer)
                           : is_refused(watch) ? (struct hold){0}
                                               : loading;
        if (watch->kind == &kube_intents && watch->informer && informer_missing(watch->informer)) {
            hold = (struct hold){REASON_INTENTS_NOT_INSTALLED,
                                 "the cluster does not serve TrafficIntents"};
        }

        /* Waiting for every first answer keeps the complaint the same from one try to the next. */
        if (!worst.reason || hold.reason == REASON_LOADING) {
            worst = hold;
        }
    }
    bool own_fault;
    struct hold full = lack_of_room(watches, &own_fault);
    return full.reason ? full : worst;
}

struct routing_inputs
rollout_watches_inputs(struct rollout_watches *watches, const struct rollout *rollout)
{
    dict_clear(&watches->lent, NULL);
    DICT_FOR_EACH (entry, &watches->objects) {
        const struct target_watch *watch = entry->value;
        dict_put(&watches->lent, entry->key, watch->object);
    }
    return (struct routing_inputs){rollout, informer_objects(watches->replica_sets),
                                   .objects = &watches->lent};
}

void
rollout_watches_learn(struct rollout_watches *watches, const struct target *target,
                      json_object *object)
{
    struct target_watch *watch = watches ? dict_get(&watches->objects, target->key) : NULL;
    if (watch && watch->informer &&
        version_is_later(version_of(object), version_of(watch->object))) {
        hold_object(watch, object);
    }
}
