#include "tests/unit/k8s/profiles/rig.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"

char *
rig_check(const char *key, const char *value UNUSED)
{
    return str_starts(key, "consul.") ? xasprintf("%s is not live", key) : NULL;
}

static void
on_submit(void *aux, const char *key)
{
    strlist_add_new(&((struct rig *) aux)->keys, key);
}

static void
on_judged(void *aux, const char *profile UNUSED, const struct problems *problems)
{
    ((struct rig *) aux)->reason = problems->count ? problems->items[0].reason : "";
}

#define FORWARD(kind)                                                                              \
    static void on_##kind(void *aux, const char *key UNUSED, const void *old, const void *now)     \
    {                                                                                              \
        profile_planner_##kind##_changed(((struct rig *) aux)->planner, old, now);                 \
    }
FORWARD(profile)
FORWARD(summary)
FORWARD(configuration)
FORWARD(node)

void
rig_catch_up(struct rig *rig)
{
    rig->lagging = false;
    for (int kind = 0; kind <= KIND_NODE; kind++) {
        DICT_FOR_EACH (entry, &rig->objects[kind]) {
            AUTO_JSON json_object *copy = js_copy(entry->value);
            store_stage(&rig->caches[kind], copy);
        }
        store_commit(&rig->caches[kind]);
    }
}

static void
drop_planner(struct rig *rig)
{
    profile_planner_destroy(rig->planner);
    strlist_clear(&rig->keys);
    for (int kind = 0; kind <= KIND_NODE; kind++) {
        store_clear(&rig->caches[kind]);
    }
}

void
rig_replace_planner(struct rig *rig)
{
    drop_planner(rig);
    rig->planner = profile_planner_create(&(struct profile_planner_spec){
        rig_check, on_submit, on_judged, rig,
        rig->most_summaries ? rig->most_summaries : PROFILE_MOST_SUMMARIES});
    rig_catch_up(rig);
}

void
rig_init(struct rig *rig, const char *nodes)
{
    *rig = (struct rig){
        .now = SECONDS(1800000000),
        .caches = {[KIND_PROFILE] = {&profile_view, on_profile, .aux = rig},
                   [KIND_SUMMARY] = {&summary_view, on_summary, .aux = rig},
                   [KIND_CONFIGURATION] = {&configuration_view, on_configuration, .aux = rig},
                   [KIND_NODE] = {&node_view, on_node, .aux = rig}},
    };
    rig_replace_planner(rig);

    AUTO_STRLIST struct strlist names = {0};
    strlist_split(&names, nodes, ' ');
    for (size_t i = 0; i < names.count; i++) {
        rig_edit(rig, KIND_NODE, names.items[i], "{'metadata':{'labels':{'pool':'edge'}}}");
        rig_set_ready(rig, names.items[i], true);
    }
}

void
rig_clear(struct rig *rig)
{
    drop_planner(rig);
    text_destroy(&rig->log);
    for (int kind = 0; kind <= KIND_NODE; kind++) {
        dict_clear(&rig->objects[kind], js_destroy);
    }
}

/* Takes over 'object', which is NULL to remove. */
static void
save(struct rig *rig, int kind, const char *name, json_object *object)
{
    AUTO_JSON json_object *old = dict_remove(&rig->objects[kind], name);
    json_object *metadata = js_object(object, "metadata");
    if (js_string(metadata, "deletionTimestamp") && !js_length(js_array(metadata, "finalizers"))) {
        json_object_put(STEAL(object));
    }
    if (!object) {
        if (!rig->lagging) {
            store_remove(&rig->caches[kind], name);
        }
        return;
    }

    metadata = js_ensure_object(object, "metadata");
    js_set_string(metadata, "name", name);
    js_set_format(metadata, "resourceVersion", "%d", ++rig->serial);
    js_set_int(metadata, "generation",
               js_int(old, "metadata.generation", 0) +
                   !js_equal(js_get(old, "spec"), js_get(object, "spec")));
    if (!old) {
        js_set_format(metadata, "uid", "uid-%d", rig->serial);
        js_set_string(metadata, "creationTimestamp", "2026-01-01T00:00:00Z");
    }
    dict_put(&rig->objects[kind], name, object);
    if (!rig->lagging) {
        AUTO_JSON json_object *copy = js_copy(object);
        store_put(&rig->caches[kind], copy);
    }
}

static void
merge(json_object *into, json_object *changes)
{
    JS_FOR_EACH_FIELD (field, changes) {
        if (js_object(field.value, "")) {
            merge(js_ensure_object(into, field.name), field.value);
        } else if (field.value) {
            js_set(into, field.name, js_copy(field.value));
        } else {
            js_unset(into, field.name);
        }
    }
}

void
rig_edit(struct rig *rig, int kind, const char *name, const char *changes)
{
    json_object *object = NULL, *old = dict_get(&rig->objects[kind], name);
    if (changes) {
        AUTO_JSON json_object *parsed = test_json(changes);
        object = old ? js_copy(old) : json_object_new_object();
        merge(object, parsed);
    }
    save(rig, kind, name, object);
}

void
rig_spec(struct rig *rig, const char *changes)
{
    AUTO_FREE char *text = xasprintf("{'spec':%s}", changes);
    rig_edit(rig, KIND_PROFILE, "p", text);
}

void
rig_set_ready(struct rig *rig, const char *node, bool ready)
{
    AUTO_FREE char *text = xasprintf("{'status':{'conditions':[{'type':'Ready','status':'%s'}]}}",
                                     ready ? "True" : "Unknown");
    rig_edit(rig, KIND_NODE, node, text);
}

json_object *
rig_summary(struct rig *rig, const char *node)
{
    AUTO_FREE char *name = profile_summary_name("p", node);
    return dict_get(&rig->objects[KIND_SUMMARY], name);
}

json_object *
rig_profile(struct rig *rig)
{
    return dict_get(&rig->objects[KIND_PROFILE], "p");
}

void
rig_answer(struct rig *rig, const char *node, const char *failure)
{
    json_object *summary = rig_summary(rig, node);
    REQUIRE(summary);
    bool dry_run = js_is(summary, "spec.profileSpec.syncMode", "DryRun");
    AUTO_FREE char *name = profile_summary_name("p", node);
    AUTO_FREE char *text =
        xasprintf("{'status':{'observedGeneration':%d,'applied':%s,'reason':'%s','message':'%s'}}",
                  (int) js_int(summary, "metadata.generation", 0),
                  !failure && js_get(summary, "spec.applied") ? "true" : "false",
                  dry_run && !failure ? "DryRun" : "Other", str_or(failure, ""));
    rig_edit(rig, KIND_SUMMARY, name, text);
}

static json_object *
patched(json_object *old, json_object *operations)
{
    json_object *object = js_copy(old);
    JS_FOR_EACH (operation, operations) {
        AUTO_STRLIST struct strlist path = {0};
        strlist_split(&path, js_string(operation, "path"), '/');
        js_set(path.count > 1 ? js_field(object, path.items[0]) : object,
               path.items[path.count - 1], js_copy(js_get(operation, "value")));
    }
    return object;
}

static void
serve(struct rig *rig, const struct profile_request *request)
{
    json_object *old = dict_get(&rig->objects[request->kind], request->name);
    bool creates = str_eq(request->method, "POST"), deletes = str_eq(request->method, "DELETE");
    const char *version = deletes ? js_string(request->body, "preconditions.resourceVersion")
                                  : js_string(js_at(request->body, 0), "value");
    bool conflict =
        creates ? old != NULL : !old || !js_is(old, "metadata.resourceVersion", version);

    if (!request->subresource) {
        const char *node = js_string(creates ? request->body : old, "spec.nodeName");
        const char *mark = conflict ? "conflict:" : creates ? "+" : deletes ? "-" : "~";
        text_puts(&rig->log, rig->log.length ? " " : "");
        text_format(&rig->log, "%s%s", request->kind == KIND_PROFILE && !conflict ? "" : mark,
                    request->kind == KIND_PROFILE ? "finalizer" : str_or(node, request->name));
    }
    if (!conflict) {
        save(rig, request->kind, request->name,
             creates   ? js_copy(request->body)
             : deletes ? NULL
                       : patched(old, request->body));
    }
}

static void
run_once(struct rig *rig)
{
    rig->next_run = profile_planner_run(rig->planner, &rig->caches[KIND_PROFILE].unreadable,
                                        &rig->caches[KIND_NODE].unreadable, rig->now);
    AUTO_STRLIST struct strlist keys = rig->keys;
    rig->keys = (struct strlist){0};
    for (size_t i = 0; i < keys.count; i++) {
        AUTO_PROFILE_REQUEST struct profile_request request = {0};
        if (profile_planner_begin(rig->planner, keys.items[i], rig->now, &request)) {
            if (rig->refusing) {
                on_submit(rig, keys.items[i]);
            } else {
                serve(rig, &request);
            }
            profile_planner_end(rig->planner, keys.items[i], !rig->refusing, rig->now);
        }
    }
}

const char *
rig_run(struct rig *rig)
{
    text_clear(&rig->log);
    for (int rounds = 0; rounds < 100; rounds++) {
        run_once(rig);
        if (rig->refusing ||
            (!profile_planner_is_behind(rig->planner) && rig->next_run > rig->now + 250)) {
            return text_cstr(&rig->log);
        }
        rig->now += profile_planner_is_behind(rig->planner) ? 0 : 250;
    }
    return "it never settles";
}

void
rig_check_status(struct rig *rig, const char *file, int line, const char *wanted)
{
    json_object *status = js_object(rig_profile(rig), "status");
    json_object *ready = js_find(js_array(status, "conditions"), "type", "Ready");
    AUTO_FREE char *got = xasprintf(
        "%d %d %d %s", (int) js_int(status, "matching", -1), (int) js_int(status, "applied", -1),
        (int) js_int(status, "failed", -1), str_or(js_string(ready, "reason"), "?"));
    harness_str(file, line, got, wanted);
}
