/* From Gateway API objects to config entries and statuses.  The input is
 * {"version": "1.8.7", "parent": false, "objects": [...], "later": [...]}, where the later objects
 * are edits: each replaces the one of its name. */
#include <string.h>
#include <strings.h>

#include "consul/routes/census.h"
#include "consul/routes/preview.h"
#include "consul/routes/status.h"
#include "k8s/util/re2.h"
#include "tests/fuzz/fuzz.h"

struct world {
    struct route_manifests manifests;
    struct route_inputs inputs;
};

static void
load(struct world *world, json_object *input, const char *field, bool backwards)
{
    AUTO_JSON json_object *served = fuzz_served(js_array(input, field), backwards);
    JS_FOR_EACH (object, served) {
        route_manifests_load(&world->manifests, object);
    }
    world->inputs = route_manifests_inputs(&world->manifests);
    world->inputs.unmatched_to_parent = js_bool(input, "parent", false);
    consul_version_parse(str_or(js_string(input, "version"), ""), &world->inputs.version);
}

static bool
has_pods_named(const struct route_inputs *inputs, const struct service *service, const char *name)
{
    struct census *census = inputs->census(inputs->census_aux, service->meta.ns);
    for (size_t i = 0; i <= service->n_ports; i++) {
        const struct census_answer *answer =
            census_ask(census, service, i ? &service->ports[i - 1] : NULL);
        for (size_t j = 0; j < answer->count; j++) {
            if (str_eq(answer->targets[j].name, name)) {
                return true;
            }
        }
    }
    return false;
}

/* A subset that is named exists, and has a filter: an empty one would match every instance. */
static void
check_subset(const struct route_plan *plan, json_object *destination)
{
    const char *subset = js_string(destination, "ServiceSubset");
    AUTO_FREE char *key = entry_key(ENTRY_RESOLVER, js_string(destination, "Service"));
    const struct config_entry *resolver = dict_get(&plan->entries, key);
    HOLDS(!subset || (resolver && !str_empty(strmap_get(&resolver->subsets, subset))));
}

/* Traffic goes to a name that we made, or to a Service that some route may use. */
static void
check_destination(const struct route_inputs *inputs, const char *name)
{
    bool fine = str_starts(name, "meshlet-");
    DICT_FOR_EACH (entry, inputs->services) {
        const struct meta *service = entry->value;
        const char *given = strmap_get(&service->annotations, CONSUL_KEY("service-name"));
        if (strcasecmp(str_or(given, service->name), name) != 0 &&
            !has_pods_named(inputs, entry->value, name)) {
            continue;
        }
        const struct dict *openers[] = {inputs->routes, inputs->grants, inputs->policies};
        for (size_t i = 0; i < ARRAY_SIZE(openers); i++) {
            DICT_FOR_EACH (opener, openers[i]) {
                fine |= str_eq(((const struct meta *) opener->value)->ns, service->ns);
            }
        }
    }
    HOLDS(fine);
}

static void
check_splits(const struct route_inputs *inputs, const struct route_plan *plan, json_object *splits)
{
    int64_t points = 0;
    JS_FOR_EACH (split, splits) {
        HOLDS(js_double(split, "Weight", 0) > 0);
        for (size_t i = 0; i < split_index; i++) {
            HOLDS(!js_is(js_at(splits, i), "Service", js_string(split, "Service")) ||
                  !str_eq(js_string(js_at(splits, i), "ServiceSubset"),
                          js_string(split, "ServiceSubset")));
        }
        check_subset(plan, split);
        points += (int64_t) (js_double(split, "Weight", 0) * 100 + 0.5);
        check_destination(inputs, js_string(split, "Service"));
    }
    HOLDS(!splits || points == 10000);
}

static void
check_regexes(json_object *value)
{
    JS_FOR_EACH_FIELD (field, value) {
        if (str_ends(field.name, "Regex")) {
            SAME_TEXT(re2_check(js_string(field.value, "")), NULL);
        }
        check_regexes(field.value);
    }
    JS_FOR_EACH (item, value) {
        check_regexes(item);
    }
}

static void
check_route(const struct route_inputs *inputs, const struct route_plan *plan, json_object *route)
{
    const char *exact = js_string(route, "Match.HTTP.PathExact");
    const char *prefix = js_string(route, "Match.HTTP.PathPrefix");
    HOLDS(!exact || (*exact == '/' && !prefix));
    HOLDS(!prefix || (*prefix == '/' && str_ends(prefix, "/")));
    HOLDS(!js_string(route, "Destination.PrefixRewrite") || exact || prefix);
    check_regexes(js_field(route, "Match"));

    const char *name = js_string(route, "Destination.Service");
    AUTO_FREE char *splitter = entry_key(ENTRY_SPLITTER, name);
    AUTO_FREE char *defaults = entry_key(ENTRY_DEFAULTS, name);
    HOLDS(dict_has(&plan->entries, splitter) || dict_has(&plan->entries, defaults));
    check_destination(inputs, name);
    check_subset(plan, js_get(route, "Destination"));
}

/* Consul refuses a repeated port, a host repeated on a port, and a listener without services. */
static void
check_listeners(json_object *listeners)
{
    int64_t last_port = 0;
    JS_FOR_EACH (listener, listeners) {
        HOLDS(js_int(listener, "Port", 0) > last_port && js_length(js_array(listener, "Services")));
        last_port = js_int(listener, "Port", 0);
        AUTO_STRLIST struct strlist hosts = {0};
        JS_FOR_EACH (service, js_array(listener, "Services")) {
            js_strings(service, "Hosts", &hosts);
        }
        size_t count = hosts.count;
        strlist_sort_unique(&hosts);
        HOLDS(hosts.count == count);
    }
}

static void
check_entries(const struct route_inputs *inputs, const struct route_plan *plan)
{
    DICT_FOR_EACH (each, &plan->entries) {
        const struct config_entry *entry = each->value;
        AUTO_JSON json_object *json = js_parse(entry->body, strlen(entry->body), NULL);
        HOLDS(entry_is_ours(json, &inputs->owner) && fuzz_is_printable(entry->name));
        check_splits(inputs, plan, js_array(json, "Splits"));
        check_listeners(js_array(json, "Listeners"));
        JS_FOR_EACH (route, js_array(json, "Routes")) {
            check_route(inputs, plan, route);
        }
    }
}

/* Over its budget, or while a selector has no pods, a running agent keeps what it had. */
static bool
keeps_the_past(const struct route_plan *plan)
{
    DICT_FOR_EACH (each, &plan->routes) {
        const struct route_verdict *verdict = each->value;
        for (size_t i = 0; i < verdict->count; i++) {
            const struct attachment *attachment = &verdict->attachments[i];
            for (size_t j = 0; j < attachment->warnings.count; j++) {
                if (attachment->warnings.items[j].reason == REASON_SELECTOR_PENDING) {
                    return true;
                }
            }
            if (attachment->accepted.reason == REASON_OVER_BUDGET ||
                (attachment->parent && attachment->parent->blocked.reason)) {
                return true;
            }
        }
    }
    return false;
}

/* Listeners, hostnames and rules multiply, so output may far exceed input.  But it may not exceed
 * what the budget would charge for it, which is what keeps larger inputs within the limits. */
static void
check_amplification(const struct route_plan *plan, size_t input_bytes)
{
    size_t output = 0, gateways = dict_count(&plan->gateways);
    DICT_FOR_EACH (each, &plan->entries) {
        output += strlen(((const struct config_entry *) each->value)->body);
    }
    HOLDS(output <= 2 * plan->charged_bytes + (gateways + 1) * 1000 + 8 * input_bytes);
    HOLDS(output <= 1000 * input_bytes);
}

static void
check_same_entries(const struct route_plan *a, const struct route_plan *b)
{
    HOLDS(dict_count(&a->entries) == dict_count(&b->entries));
    DICT_FOR_EACH (each, &a->entries) {
        const struct config_entry *entry = each->value, *other = dict_get(&b->entries, each->key);
        SAME_TEXT(entry->body, other ? other->body : NULL);
    }
}

/* Plays a Consul that takes everything.  Each entry is written once, after those that it needs. */
static void
write_all(const struct route_plan *plan, struct entry_cache *entry_cache)
{
    const struct dict none = {0};
    DICT_FOR_EACH (parent, &plan->parents) {
        for (const struct config_entry *entry;
             (entry = entry_batch_next(&((struct plan_parent *) parent->value)->batch, entry_cache,
                                       &none));) {
            HOLDS(!entry_cache_get(entry_cache, entry->key));
            for (size_t i = 0; i < entry->needs.count; i++) {
                const char *need = entry->needs.items[i];
                HOLDS(!dict_has(&plan->entries, need) || entry_cache_get(entry_cache, need));
            }
            AUTO_JSON json_object *json = js_parse(entry->body, strlen(entry->body), NULL);
            js_set_int(json, "ModifyIndex", 1);
            struct config_entry *read =
                entry_from_json(entry->kind, json, entry_cache_owner(entry_cache));
            entry_cache_set(entry_cache, entry->kind, entry->key, read);
            entry_unref(read);
        }
    }
}

/* The API server refuses these, and a status has no way to tell them apart. */
static bool
repeats_a_listener(json_object *status)
{
    json_object *listeners = js_array(status, "listeners");
    JS_FOR_EACH (listener, listeners) {
        if (js_find(listeners, "name", js_string(listener, "name")) != listener) {
            return true;
        }
    }
    return false;
}

/* A status that has been written needs no second write. */
static void
check_statuses(const struct route_inputs *inputs, const struct route_plan *plan)
{
    AUTO_PROBLEMS struct problems problems = {0};
    struct survey survey = {.plan = plan, .entry_cache = inputs->entry_cache};
    for (enum status_kind kind = 0; kind < N_STATUS_KINDS; kind++) {
        DICT_FOR_EACH (entry, status_objects(inputs, kind)) {
            struct api_object *object = entry->value;
            struct status_report report = {&survey, kind, object};
            HOLDS(!status_is_pending(&report));
            status_problems(&report, &problems);

            AUTO_JSON json_object *status = status_to_json(&report, 1000);
            if (status && !repeats_a_listener(status)) {
                xreplace(&object->status, xstrdup(js_dump(status)));
                AUTO_JSON json_object *again = status_to_json(&report, 9000);
                SAME_JSON(again, NULL);
            }
        }
    }
    fuzz_check_problems(&problems);
    survey_clear(&survey);
}

/* What we have written does not change what we want. */
static void
check_convergence(struct route_inputs inputs, const struct route_plan *plan)
{
    struct entry_cache *entry_cache = entry_cache_create(&inputs.owner);
    write_all(plan, entry_cache);
    inputs.entry_cache = entry_cache;
    struct route_plan *again = route_plan_compile(&inputs, plan);
    check_same_entries(plan, again);
    check_statuses(&inputs, again);
    route_plan_destroy(again);
    entry_cache_destroy(entry_cache);
}

/* This one takes the objects as they come, whatever their names. */
static void
check_preview(json_object *objects)
{
    struct route_manifests manifests = {0};
    JS_FOR_EACH (object, objects) {
        route_manifests_load(&manifests, object);
    }
    struct route_inputs inputs = route_manifests_inputs(&manifests);
    AUTO_JSON json_object *entries = json_object_new_array();
    AUTO_PROBLEMS struct problems problems = {0};
    AUTO_STRLIST struct strlist notes = {0};
    preview_routes(&inputs, entries, &problems, &notes);
    route_manifests_clear(&manifests);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);

    /* One agent sees the edits come; another starts after them, and lists in another order. */
    struct world old = {0}, fresh = {0};
    load(&old, input, "objects", false);
    struct route_plan *before = route_plan_compile(&old.inputs, NULL);
    load(&old, input, "later", false);
    struct route_plan *after = route_plan_compile(&old.inputs, before);
    route_plan_destroy(before);

    load(&fresh, input, "objects", true);
    load(&fresh, input, "later", true);
    struct route_plan *plan = route_plan_compile(&fresh.inputs, NULL);
    if (!keeps_the_past(plan) && !keeps_the_past(after)) {
        check_same_entries(plan, after);
    }
    check_amplification(plan, size);
    check_entries(&fresh.inputs, plan);
    check_convergence(fresh.inputs, plan);
    check_preview(js_array(input, "objects"));

    route_plan_destroy(plan);
    route_plan_destroy(after);
    route_manifests_clear(&old.manifests);
    route_manifests_clear(&fresh.manifests);
    return 0;
}
