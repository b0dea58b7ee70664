#include "tests/unit/k8s/argo/rig.h"

#include <stdio.h>

#include "k8s/objects/workload.h"

#define TOY "VirtualService shop/vs"

static void
merge(json_object *into, json_object *patch)
{
    JS_FOR_EACH_FIELD (field, patch) {
        if (!field.value) {
            js_unset(into, field.name);
        } else if (js_object(field.value, "")) {
            merge(js_ensure_object(into, field.name), field.value);
        } else {
            js_set(into, field.name, json_object_get(field.value));
        }
    }
}

void
rig_patch(struct rig *rig, const char *path, const char *patch)
{
    AUTO_JSON json_object *changes = test_json(patch);
    REQUIRE(js_object(rig->manifest, path));
    merge(js_object(rig->manifest, path), changes);
}

void
rig_canary(struct rig *rig, const char *patch)
{
    rig_patch(rig, "spec.strategy.canary", patch);
}

void
rig_istio(struct rig *rig, const char *patch)
{
    rig_patch(rig, "spec.strategy.canary.trafficRouting.istio", patch);
}

void
rig_status(struct rig *rig, const char *patch)
{
    rig_patch(rig, "status", patch);
}

void
rig_annotation(struct rig *rig, const char *key, const char *value)
{
    js_set_string(js_ensure_object(js_object(rig->manifest, "metadata"), "annotations"), key,
                  value);
}

void
rig_scale(struct rig *rig, const char *hash, int wanted, int available)
{
    AUTO_FREE char *text =
        xasprintf("{'metadata': {'namespace': 'shop', 'labels': {'" ROLLOUT_HASH_LABEL "': '%s'},"
                  " 'ownerReferences': [{'kind': 'Rollout', 'name': 'web', 'uid': 'u1',"
                  " 'controller': true}]}, 'spec': {'replicas': %d},"
                  " 'status': {'replicas': %d, 'availableReplicas': %d}}",
                  hash, wanted, wanted, available);
    AUTO_JSON json_object *object = test_json(text);
    replica_set_view.destroy(dict_put(&rig->replica_sets, hash, replica_set_view.parse(object)));
}

void
rig_intend(struct rig *rig, const char *patch)
{
    json_object *object = test_json("{'metadata': {'ownerReferences': [{'uid': 'u1'}]}, 'spec': "
                                    "{'stableHash': 'old', 'canaryHash': 'new'}}");
    AUTO_JSON json_object *changes = test_json(patch);
    merge(js_object(object, "spec"), changes);
    json_object_put(dict_put(&rig->objects, "TrafficIntent shop/web", object));
}

void
rig_select(struct rig *rig, const char *service, const char *hash)
{
    AUTO_FREE char *key = target_key(KIND_SERVICE, "shop", service);
    json_object *object = test_json("{'spec': {'selector': {'app': 'web'}}}");
    js_set_nonempty(js_object(object, "spec.selector"), ROLLOUT_HASH_LABEL, hash);
    json_object_put(dict_put(&rig->objects, key, object));
}

json_object *
rig_get(const struct rig *rig, const char *key)
{
    return dict_get(&rig->objects, key);
}

struct rig
rig_start(const struct routing_backend *backend)
{
    struct rig rig = {
        .backend = backend,
        .manifest = test_json(
            "{'metadata': {'namespace': 'shop', 'name': 'web', 'uid': 'u1', 'generation': 3},"
            " 'spec': {'replicas': 10, 'selector': {'matchLabels': {'app': 'web'}},"
            "  'strategy': {'canary': {'stableService': 'live', 'canaryService': 'next',"
            "   'trafficRouting': {'istio': {'virtualService': {'name': 'vs'}}},"
            "   'steps': [{'setWeight': 20}, {'pause': {}}, {'setWeight': 50}, {'pause': {}}]}}},"
            " 'status': {'observedGeneration': '3', 'stableRS': 'old', 'currentPodHash': 'new'}}"),
    };
    rig_scale(&rig, "old", 10, 10);
    rig_scale(&rig, "new", 2, 2);
    return rig;
}

static int
toy_weight(const struct routing_inputs *inputs)
{
    return (int) js_int(dict_get(inputs->objects, TOY), "weight", -1);
}

static struct split
toy_read(const struct routing_inputs *inputs)
{
    int weight = toy_weight(inputs);
    return (struct split){weight, weight, weight, .by_service = true};
}

static void
toy_apply(const struct routing_inputs *inputs, struct routing *routing)
{
    struct routing_write write = {inputs->rollout->router.targets, json_object_new_object(), {0}};
    int weight = routing->decision.weight;
    js_set_int(write.object, "weight", weight);
    if (weight != toy_weight(inputs)) {
        strlist_take(&write.changes, xasprintf("%d -> %d", toy_weight(inputs), weight));
    }
    routing_add_write(routing, write);
}

void
rig_toy_set(struct rig *rig, int weight)
{
    json_object *object = json_object_new_object();
    js_set_int(object, "weight", weight);
    json_object_put(dict_put(&rig->objects, TOY, object));
}

struct rig
rig_toy(void)
{
    static const struct routing_backend toy = {.read = toy_read, .apply = toy_apply};
    struct rig rig = rig_start(&toy);
    rig_toy_set(&rig, 0);
    return rig;
}

void
rig_use_annotation(struct rig *rig)
{
    json_object *routing = js_object(rig->manifest, "spec.strategy.canary.trafficRouting");
    rig_annotation(rig, ROLLOUT_ROUTER_ANNOTATION, js_dump(js_object(routing, "istio")));
    js_unset(routing, "istio");
}

const struct routing *
rig_plan(struct rig *rig)
{
    routing_clear(&rig->routing);
    rollout_release(rig->rollout);
    AUTO_JSON json_object *copy = js_copy(rig->manifest);
    rig->rollout = rollout_parse(copy);
    struct routing_inputs inputs = {rig->rollout, &rig->replica_sets, &rig->objects, false};
    AUTO_JSON json_object *before = json_object_new_object();
    DICT_FOR_EACH (entry, &rig->objects) {
        js_set(before, entry->key, js_copy(entry->value));
    }
    rig->routing = routing_plan(rig->backend, &inputs);
    DICT_FOR_EACH (entry, &rig->objects) {
        CHECK(js_equal(entry->value, js_field(before, entry->key))); /* They are the cache's. */
    }
    return &rig->routing;
}

const char *
rig_write(struct rig *rig)
{
    static char kinds[16];
    REQUIRE(rig->routing.n_writes < sizeof kinds);
    for (size_t i = 0; i < rig->routing.n_writes; i++) {
        const struct routing_write *write = &rig->routing.writes[i];
        CHECK(!js_equal(rig_get(rig, write->target->key), write->object));
        json_object_put(dict_put(&rig->objects, write->target->key, js_copy(write->object)));
        kinds[i] = *write->target->kind;
    }
    kinds[rig->routing.n_writes] = '\0';
    return kinds;
}

const char *
rig_problem(struct rig *rig)
{
    static char text[512];
    const struct problems *problems = &rig_plan(rig)->problems;
    CHECK_INT(rig->routing.n_writes, 0);
    if (!problems->count) {
        return "";
    }
    snprintf(text, sizeof text, "%s: %s", reason_name(problems->items[0].code),
             problems->items[0].message);
    return text;
}

const char *
rig_converge(struct rig *rig)
{
    CHECK(!rig_plan(rig)->decision.hold);
    const char *kinds = rig_write(rig);
    CHECK_STR(rig_problem(rig), "");
    return kinds;
}

void
rig_finish(struct rig *rig)
{
    routing_clear(&rig->routing);
    rollout_release(rig->rollout);
    json_object_put(rig->manifest);
    dict_clear(&rig->replica_sets, replica_set_view.destroy);
    dict_clear(&rig->objects, js_destroy);
}
