/* From Rollouts to Istio routing.  The input is {"objects": [...]}. */
#include "istio/arms.h"
#include "istio/backend.h"
#include "istio/destination-rule.h"
#include "istio/host.h"
#include "istio/select.h"
#include "istio/virtual-service.h"
#include "k8s/argo/preview.h"
#include "k8s/argo/routing.h"
#include "k8s/objects/workload.h"
#include "tests/fuzz/fuzz.h"

static const char *const protocols[] = {"http", "tls", "tcp"};

static bool
contains(json_object *array, json_object *wanted)
{
    JS_FOR_EACH (item, array) {
        if (js_equal(item, wanted)) {
            return true;
        }
    }
    return false;
}

/* Each route that a write adds or changes has weights that sum to 100. */
static void
check_weights(json_object *old_routes, json_object *routes)
{
    JS_FOR_EACH (route, routes) {
        if (contains(old_routes, route)) {
            continue;
        }
        int64_t sum = 0;
        JS_FOR_EACH (entry, js_array(route, "route")) {
            int64_t weight = js_field(entry, "weight") ? js_int(entry, "weight", -1) : 0;
            HOLDS(weight >= 0 && weight <= 100);
            sum += weight;
        }
        HOLDS(sum == 100);
    }
}

/* True if the destination or subset stands for one of the Rollout's experiment arms. */
static bool
is_arm(const struct edit *edit, const struct arms *arms, const char *host, const char *subset)
{
    for (size_t i = 0; i < arms->dead.count; i++) {
        const char *name = arms->dead.items[i];
        if (str_eq(subset, name) ||
            host_same(host, edit->target->ns, name, edit->rollout->meta.ns)) {
            return true;
        }
    }
    return host && rollout_names_arm(edit->rollout, host);
}

static void
mask_subsets(const struct edit *edit, const struct arms *arms)
{
    const struct router *router = &edit->rollout->router;
    json_object *kept = json_object_new_array();
    JS_FOR_EACH (subset, js_array(edit->object, "spec.subsets")) {
        const char *name = js_string(subset, "name");
        if (name && (str_eq(name, router->stable_subset) || str_eq(name, router->canary_subset))) {
            js_unset(js_ensure_object(subset, "labels"), ROLLOUT_HASH_LABEL);
        }
        if (!is_arm(edit, arms, NULL, name)) {
            js_append(kept, json_object_get(subset));
        }
    }
    js_set(js_ensure_object(edit->object, "spec"), "subsets", kept);
}

static void
mask_routes(const struct edit *edit, const struct arms *arms)
{
    AUTO_SELECTION struct selection selection = selection_make(edit);
    for (size_t i = 0; i < selection.count; i++) {
        json_object *route = selection.items[i].route, *kept = json_object_new_array();
        JS_FOR_EACH (entry, js_array(route, "route")) {
            js_unset(entry, "weight");
            if (!is_arm(edit, arms, js_string(entry, "destination.host"),
                        js_string(entry, "destination.subset"))) {
                js_append(kept, json_object_get(entry));
            }
        }
        js_set(route, "route", kept);
    }

    json_object *kept = json_object_new_array();
    JS_FOR_EACH (route, js_array(edit->object, "spec.http")) {
        if (!route_is_managed(edit->rollout, route)) {
            js_append(kept, json_object_get(route));
        }
    }
    js_set(js_ensure_object(edit->object, "spec"), "http", kept);
}

/* A copy of one side of a write, without what the Rollout may change. */
static json_object *
foreign_part(const struct rollout *rollout, const struct target *target, json_object *old,
             json_object *side)
{
    AUTO_PROBLEMS struct problems ignored = {0};
    const struct decision no_live_arms = {.arms = rollout->arms, .n_arms = rollout->n_arms};
    struct edit edit = {.rollout = rollout,
                        .decision = &no_live_arms,
                        .target = target,
                        .object = old,
                        .problems = &ignored};
    AUTO_ARMS struct arms arms = arms_of(&edit);

    edit.object = js_copy(side);
    json_object *annotations =
        js_ensure_object(js_ensure_object(edit.object, "metadata"), "annotations");
    js_unset(annotations, ARMS_ANNOTATION);
    if (target == rollout->router.rule) {
        js_unset(annotations, ARGO_OWNER_ANNOTATION);
        js_unset(annotations, MESHLET_OWNER_ANNOTATION);
        mask_subsets(&edit, &arms);
    } else {
        mask_routes(&edit, &arms);
    }
    return edit.object;
}

static void
check_write(const struct rollout *rollout, const struct routing_write *write, json_object *old)
{
    HOLDS(old && write->changes.count && !js_equal(old, write->object));
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        check_weights(js_array(js_field(old, "spec"), protocols[i]),
                      js_array(js_field(write->object, "spec"), protocols[i]));
    }

    AUTO_JSON json_object *before = foreign_part(rollout, write->target, old, old);
    AUTO_JSON json_object *after = foreign_part(rollout, write->target, old, write->object);
    SAME_JSON(before, after);

    if (rollout->form == FORM_ANNOTATION && !str_eq(write->target->ns, rollout->meta.ns)) {
        json_object *annotations = js_object(old, "metadata.annotations");
        const char *allowed = js_string(js_field(annotations, ALLOW_ROLLOUTS_ANNOTATION), "");
        HOLDS(allowed && strstr(allowed, rollout->meta.ns));
    }
}

/* Carries a plan out, and returns how many writes that took. */
static size_t
pass(struct routing (*plan)(const struct routing_backend *, const struct routing_inputs *),
     const struct rollout *rollout, const struct dict *sets, struct dict *objects)
{
    AUTO_ROUTING struct routing routing =
        plan(&istio_backend, &(struct routing_inputs){rollout, sets, objects, false});
    fuzz_check_problems(&routing.problems);
    HOLDS(routing.decision.weight >= 0 && routing.decision.weight <= 100);
    HOLDS(!routing.n_writes || (!routing.problems.count && !routing.decision.hold));

    for (size_t i = 0; i < routing.n_writes; i++) {
        const struct routing_write *write = &routing.writes[i];
        AUTO_JSON json_object *old =
            dict_put(objects, write->target->key, json_object_get(write->object));
        check_write(rollout, write, old);
    }
    return routing.n_writes;
}

/* A second pass changes nothing, and neither does a second cleaning up. */
static void
check_rollout(json_object *object, json_object *all)
{
    struct dict sets = {0}, objects = {0};
    JS_FOR_EACH (other, all) {
        struct object_ref ref = object_ref_from_json(other);
        AUTO_FREE char *key = target_key(ref.kind, ref.ns, ref.name);
        dict_put(&objects, key, json_object_get(other));
        if (str_eq(ref.kind, "ReplicaSet")) {
            dict_put(&sets, key, replica_set_view.parse(other));
        }
    }
    struct rollout *rollout = rollout_parse(object);
    if (pass(routing_plan, rollout, &sets, &objects)) {
        HOLDS(!pass(routing_plan, rollout, &sets, &objects));
    }
    if (rollout->form == FORM_ANNOTATION && pass(routing_clean_up, rollout, &sets, &objects)) {
        HOLDS(!pass(routing_clean_up, rollout, &sets, &objects));
    }
    rollout_release(rollout);
    dict_clear(&sets, replica_set_view.destroy);
    dict_clear(&objects, js_destroy);
}

/* This one takes the objects as they come, whatever their names. */
static void
check_preview(json_object *objects)
{
    struct rollout_options options = {.mode = MODE_DRIVE, .identity_key = "id", .env_key = "env"};
    struct node_cache *cache = node_cache_create();
    AUTO_PROBLEMS struct problems problems = {0};
    AUTO_JSON json_object *changed = json_object_new_array();
    AUTO_STRLIST struct strlist notes = {0};
    preview_rollouts(&istio_backend, NULL, objects, cache, &options, "", changed, &notes,
                     &problems);
    node_cache_destroy(cache);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    AUTO_FREE char *as_given = xstrdup(js_dump(input));
    AUTO_JSON json_object *served = fuzz_served(js_array(input, "objects"), false);
    JS_FOR_EACH (object, served) {
        if (js_is(object, "kind", "Rollout")) {
            check_rollout(object, served);
        }
    }
    check_preview(js_array(input, "objects"));
    SAME_TEXT(js_dump(input), as_given);
    return 0;
}
