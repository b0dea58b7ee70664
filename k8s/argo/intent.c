#include "k8s/argo/intent.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define MAX_HASH 56 /* With a subset's prefix, that makes a DNS label. */

bool
intent_hash_is_valid(const char *hash)
{
    size_t length = hash ? strlen(hash) : 0;
    return length && length <= MAX_HASH &&
           strspn(hash, "abcdefghijklmnopqrstuvwxyz0123456789") == length;
}

static bool
is_owned_by(json_object *object, const struct rollout *rollout)
{
    /* Hand-written manifests have no UIDs. */
    return str_empty(rollout->meta.uid) ||
           js_find(js_array(object, "metadata.ownerReferences"), "uid", rollout->meta.uid);
}

/* Returns NULL, or what is wrong, which the caller frees. */
static char *
check_spec(json_object *spec)
{
    static const char *const hashes[] = {"stableHash", "canaryHash"};
    for (size_t i = 0; i < ARRAY_SIZE(hashes); i++) {
        const char *hash = js_string(spec, hashes[i]);
        if (!str_empty(hash) && !intent_hash_is_valid(hash)) {
            AUTO_FREE char *quoted = str_quote(hash);
            return xasprintf("%s is %s; want a pod template hash", hashes[i], quoted);
        }
    }
    if (js_int(spec, "maxTrafficWeight", 100) != 100) {
        return xstrdup("maxTrafficWeight wants 100");
    }
    int64_t weight = js_field(spec, "weight") ? js_int(spec, "weight", -1) : 0;
    if (weight < 0 || weight > 100) {
        return xasprintf("weight is %.20s; want 0 to 100", js_dump(js_field(spec, "weight")));
    }
    if (js_length(js_array(spec, "arms")) > ROUTING_MAX_ITEMS ||
        js_length(js_array(spec, "managedRoutes")) > ROUTING_MAX_ITEMS) {
        return xasprintf("it has more than %d arms or managed routes", ROUTING_MAX_ITEMS);
    }
    return NULL;
}

struct intent
intent_read(const struct rollout *rollout, json_object *object, struct problems *problems)
{
    if (!object || !is_owned_by(object, rollout)) {
        return (struct intent){0};
    }
    json_object *spec = js_object(object, "spec");
    struct intent intent = {.object = json_object_get(object)};
    AUTO_FREE char *error = check_spec(spec);
    if (error) {
        problems_file(problems, rollout_ref(rollout), REASON_INVALID_INTENT, "TrafficIntent %s: %s",
                      rollout->meta.key, error);
        return intent;
    }
    intent.stable_hash = str_or(js_string(spec, "stableHash"), "");
    intent.canary_hash = str_or(js_string(spec, "canaryHash"), intent.stable_hash);
    intent.weight = (int) js_int(spec, "weight", 0);
    intent.arms = arms_parse(js_array(spec, "arms"), &intent.n_arms);
    return intent;
}

void
intent_clear(struct intent *intent)
{
    json_object_put(intent->object);
    free(intent->arms);
    *intent = (struct intent){0};
}

bool
intent_is_outdated(const struct intent *intent, const struct rollout *rollout)
{
    json_object *status = rollout->status;
    const char *stable = js_string(status, "stableRS"), *canary = intent->canary_hash;

    /* On a dynamic undo, Argo goes on naming the canary that it drains. */
    bool drains = js_bool(rollout->canary, "dynamicStableScale", false) &&
                  js_is(status, "currentPodHash", stable) &&
                  js_is(status, "canary.weights.canary.podTemplateHash", canary);
    return !str_empty(stable) &&
           (!str_eq(intent->stable_hash, stable) ||
            !(str_empty(canary) || js_is(status, "currentPodHash", canary) || drains));
}

static json_object *
last_condition(json_object *object)
{
    return js_find(js_array(object, "status.conditions"), "type", "Applied");
}

json_object *
intent_condition(json_object *object)
{
    bool current =
        js_int(object, "status.observedGeneration", -1) == js_int(object, "metadata.generation", 0);
    return current ? last_condition(object) : NULL;
}

json_object *
intent_status_patch(json_object *object, const struct intent_answer *answer, int64_t wall_now)
{
    if (answer->passing && js_is(intent_condition(object), "status", "True")) {
        return NULL;
    }
    json_object *old = js_object(object, "status"), *was = last_condition(object);
    AUTO_JSON json_object *patch = json_object_new_object();
    json_object *status = js_ensure_object(patch, "status");
    js_set_int(status, "observedGeneration", js_int(object, "metadata.generation", 0));
    js_set_nonempty(status, "stableHash",
                    str_or(answer->stable_hash, js_string(old, "stableHash")));
    js_set_string(status, "canaryHash",
                  answer->canary_hash ? answer->canary_hash
                                      : str_or(js_string(old, "canaryHash"), ""));
    js_set_int(status, "weight", answer->weight < 0 ? js_int(old, "weight", 0) : answer->weight);

    const char *verdict = answer->reason ? "False" : "True";
    AUTO_FREE char *now = scalar_format_time(wall_now);
    json_object *condition = js_append_object(js_ensure_array(status, "conditions"));
    js_set_string(condition, "type", "Applied");
    js_set_string(condition, "status", verdict);
    js_set_string(condition, "reason", answer->reason ? reason_name(answer->reason) : "Applied");
    js_set_string(condition, "message",
                  answer->reason ? answer->message : "the routing is in force");
    js_set_string(condition, "lastTransitionTime",
                  js_is(was, "status", verdict) ? str_or(js_string(was, "lastTransitionTime"), now)
                                                : now);
    if (js_equal(old, status)) {
        return NULL;
    }
    js_set_nonempty(js_ensure_object(patch, "metadata"), "resourceVersion",
                    js_string(object, "metadata.resourceVersion"));
    return STEAL(patch);
}
