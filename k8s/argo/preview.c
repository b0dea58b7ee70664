#include "k8s/argo/preview.h"

#include "k8s/util/text.h"

struct world {
    const struct routing_backend *backend;
    const struct preview_hook *hook;
    struct dict rollouts, replica_sets;
    struct dict originals; /* Borrowed from the manifests. */
    struct dict objects;   /* As the Rollouts so far leave them. */
};

static bool
is_kind(json_object *object, const char *group, const char *kind)
{
    return js_is(object, "kind", kind) && str_starts(js_string(object, "apiVersion"), group);
}

static void
load(struct world *world, json_object *object)
{
    struct object_ref ref = object_ref_from_json(object);
    AUTO_FREE char *key = target_key(str_or(ref.kind, ""), ref.ns, ref.name);
    if (is_kind(object, "argoproj.io/", "Rollout")) {
        rollout_release(dict_put(&world->rollouts, key, rollout_parse(object)));
    } else if (is_kind(object, "apps/", "ReplicaSet")) {
        replica_set_view.destroy(
            dict_put(&world->replica_sets, key, replica_set_view.parse(object)));
    } else if ((js_is(object, "kind", KIND_SERVICE) && js_is(object, "apiVersion", "v1")) ||
               is_kind(object, "meshlet.io/", KIND_TRAFFIC_INTENT)) {
        json_object_put(dict_put(&world->objects, key, json_object_get(object)));
    } else if (world->backend->edits(object)) {
        dict_put(&world->originals, key, object);
        json_object_put(dict_put(&world->objects, key, json_object_get(object)));
    }
}

static char *
describe(const struct rollout *rollout, enum routing_mode mode, const struct routing *routing)
{
    const struct decision *decision = &routing->decision;
    if (decision->hold) {
        return xasprintf("Rollout/%s holds (%s): %s.", rollout->meta.key,
                         reason_name(decision->hold->reason), decision->hold->detail);
    }
    return xasprintf("Rollout/%s gives its canary %d%%: %s.%s", rollout->meta.key, decision->weight,
                     decision_rule_description(decision->rule),
                     !routing->n_writes && !rollout->router.consul_service
                         ? " Its routing is already so."
                     : mode == MODE_OBSERVE ? " It is only observed, so nothing is written."
                                            : "");
}

static const char *
why_skipped(const struct rollout *rollout, const struct node_cache *cache,
            const struct rollout_options *options, const char *node)
{
    enum routing_mode mode = rollout_mode(rollout, options->mode);
    if (mode < MODE_OBSERVE) {
        return mode == MODE_OFF ? "its routing mode is off"
                                : "it is no canary that names Istio objects";
    }
    if (!str_empty(node) && !index_pod(cache, rollout->meta.ns, rollout->meta.name, node)) {
        return "it has no pod on this node";
    }
    return index_lookup(rollout, cache, options).ignored;
}

static void
route(struct world *world, const struct rollout *rollout, enum routing_mode mode,
      struct strlist *notes, struct problems *problems)
{
    struct routing_inputs inputs = {rollout, &world->replica_sets, &world->objects,
                                    .foresee = true};
    AUTO_ROUTING struct routing routing = routing_plan(world->backend, &inputs);
    if (world->hook && rollout->router.consul_service && !routing.problems.count) {
        AUTO_ROUTING struct routing other =
            world->hook->route(world->hook->aux, &inputs, mode >= MODE_GUARD);
        problems_extend(&routing.problems, &other.problems);
    }
    problems_extend(problems, &routing.problems);
    if (routing.problems.count) {
        return;
    }
    strlist_take(notes, describe(rollout, mode, &routing));
    for (size_t i = 0; mode >= MODE_GUARD && i < routing.n_writes; i++) {
        const struct routing_write *write = &routing.writes[i];
        json_object_put(
            dict_put(&world->objects, write->target->key, json_object_get(write->object)));
    }
}

void
preview_rollouts(const struct routing_backend *backend, const struct preview_hook *hook,
                 json_object *manifests, const struct node_cache *cache,
                 const struct rollout_options *options, const char *node, json_object *objects,
                 struct strlist *notes, struct problems *problems)
{
    struct world world = {.backend = backend, .hook = hook};
    JS_FOR_EACH (object, manifests) {
        load(&world, object);
    }
    DICT_FOR_EACH (entry, &world.rollouts) {
        const struct rollout *rollout = entry->value;
        const char *skipped = why_skipped(rollout, cache, options, node);
        if (skipped) {
            strlist_take(notes,
                         xasprintf("Rollout/%s is not routed: %s.", rollout->meta.key, skipped));
        } else {
            route(&world, rollout, rollout_mode(rollout, options->mode), notes, problems);
        }
    }
    DICT_FOR_EACH (entry, &world.originals) {
        json_object *now = dict_get(&world.objects, entry->key);
        if (!js_equal(now, entry->value)) {
            js_append(objects, json_object_get(now));
        }
    }
    dict_clear(&world.rollouts, rollout_view.destroy);
    dict_clear(&world.replica_sets, replica_set_view.destroy);
    dict_clear(&world.originals, NULL);
    dict_clear(&world.objects, js_destroy);
}
