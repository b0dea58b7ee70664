#include "istio/managed.h"

#include <string.h>

#include "istio/host.h"
#include "istio/select.h"
#include "istio/weights.h"
#include "k8s/util/text.h"

/* Each mirror route copies the destinations of the model. */
#define MAX_COPIED_BYTES 32768

static json_object *
canary_destination(const struct edit *edit, json_object *model)
{
    const struct rollout *rollout = edit->rollout;
    const char *host = rollout->router.rule ? edit->rule_host : rollout->canary_service;
    if (edit_is_elsewhere(edit) && !host_same(host, edit->target->ns, host, rollout->meta.ns)) {
        host = js_string(weights_canary_entry(edit, model), "destination.host");
    }
    json_object *destination = json_object_new_object();
    js_set_string(destination, "host", host);
    js_set_nonempty(destination, "subset", rollout->router.canary_subset);
    json_object *port = js_object(js_at(js_array(model, "route"), 0), "destination.port");
    if (port) {
        js_set(destination, "port", js_copy(port));
    }
    return destination;
}

static json_object *
complete_route(const struct edit *edit, json_object *replayed, json_object *model)
{
    json_object *route = js_copy(replayed);
    JS_FOR_EACH (match, js_array(route, "match")) {
        if (js_field(match, "path")) {
            js_set(match, "uri", json_object_get(js_field(match, "path")));
            js_unset(match, "path");
        }
    }
    if (js_field(replayed, "percentage")) {
        js_unset(route, "percentage");
        js_set_int(js_ensure_object(route, "mirrorPercentage"), "value",
                   js_int(replayed, "percentage", 0));
        js_set(route, "route", js_copy(js_array(model, "route")));
        js_set(route, "mirror", canary_destination(edit, model));
    } else {
        json_object *entry = js_append_object(js_ensure_array(route, "route"));
        js_set(entry, "destination", canary_destination(edit, model));
        js_set_int(entry, "weight", 100);
    }
    return route;
}

/* A copy without the zeroes that other writers leave out. */
static json_object *
without_zeroes(json_object *route)
{
    json_object *copy = js_copy(route);
    JS_FOR_EACH (entry, js_array(copy, "route")) {
        if (js_int(entry, "weight", -1) == 0) {
            js_unset(entry, "weight");
        }
    }
    if (js_int(copy, "mirrorPercentage.value", -1) == 0) {
        js_unset(js_object(copy, "mirrorPercentage"), "value");
    }
    return copy;
}

static bool
same_route(json_object *a, json_object *b)
{
    AUTO_JSON json_object *plain_a = without_zeroes(a);
    AUTO_JSON json_object *plain_b = without_zeroes(b);
    return js_equal(plain_a, plain_b);
}

static bool
is_at_home(const struct edit *edit, json_object *destination)
{
    return host_lies_in(js_string(destination, "host"), edit->target->ns, edit->rollout->meta.ns);
}

static bool
has_destination(json_object *route, json_object *destination)
{
    JS_FOR_EACH (entry, js_array(route, "route")) {
        if (js_equal(js_field(entry, "destination"), destination)) {
            return true;
        }
    }
    return false;
}

bool
managed_may_touch(const struct edit *edit, json_object *route, json_object *model)
{
    if (!edit_is_elsewhere(edit)) {
        return true;
    }
    json_object *mirror = js_field(route, "mirror");
    bool ours = js_length(js_array(route, "route")) && (!mirror || is_at_home(edit, mirror));
    JS_FOR_EACH (entry, js_array(route, "mirrors")) {
        ours &= is_at_home(edit, js_field(entry, "destination"));
    }
    JS_FOR_EACH (entry, js_array(route, "route")) {
        /* Our own mirror route copies every destination of the model, wherever it lies. */
        json_object *destination = js_field(entry, "destination");
        ours &= is_at_home(edit, destination) ||
                (weights_is_canary(edit, mirror) && has_destination(model, destination));
    }
    return ours;
}

static bool
is_ours(const struct edit *edit, json_object *route, json_object *model)
{
    return route_is_managed(edit->rollout, route) && managed_may_touch(edit, route, model);
}

/* If the route has just the shape of a managed one, the canary that it would be for; else NULL. */
static json_object *
managed_shape_canary(json_object *route)
{
    json_object *entries = js_array(route, "route");
    if (!js_string(route, "name") || !js_length(js_array(route, "match"))) {
        return NULL;
    }
    if (js_field(route, "mirror") && js_field(route, "mirrorPercentage")) {
        return json_object_object_length(route) == 5 ? js_field(route, "mirror") : NULL;
    }
    bool is_header = json_object_object_length(route) == 3 && js_length(entries) == 1 &&
                     js_int(js_at(entries, 0), "weight", 0) == 100;
    JS_FOR_EACH (match, js_array(route, "match")) {
        is_header &= js_object(match, "headers") && json_object_object_length(match) == 1;
    }
    return is_header ? js_field(js_at(entries, 0), "destination") : NULL;
}

/* The same however far the host is qualified.  The caller frees it. */
static char *
destination_key(json_object *destination)
{
    const char *host = str_or(js_string(destination, "host"), "");
    return xasprintf("%.*s/%s", (int) strcspn(host, "."), host,
                     str_or(js_string(destination, "subset"), ""));
}

/* Collects the destinations that could be another Rollout's canary: those of a split that is not
 * ours, and the additional subsets. */
static void
find_other_canaries(const struct edit *edit, json_object *http, struct dict *keys)
{
    JS_FOR_EACH (route, http) {
        json_object *entries = js_array(route, "route");
        if (js_length(entries) < 2 || managed_shape_canary(route)) {
            continue;
        }
        bool our_split = weights_canary_entry(edit, route) != NULL;
        JS_FOR_EACH (entry, entries) {
            const char *subset = js_string(entry, "destination.subset");
            if (!our_split ||
                (subset && strlist_has(&edit->rollout->router.extra_subsets, subset))) {
                AUTO_FREE char *key = destination_key(js_field(entry, "destination"));
                dict_put(keys, key, entry);
            }
        }
    }
}

static bool
looks_managed_by_another(json_object *route, const struct dict *other_canaries)
{
    json_object *canary = managed_shape_canary(route);
    AUTO_FREE char *key = canary ? destination_key(canary) : NULL;
    return dict_has(other_canaries, key);
}

/* True if our routes in 'http' are 'wanted', and come first.  Two Rollouts that share a
 * VirtualService cannot both be first, and would leapfrog for ever if each insisted. */
static bool
is_in_place(const struct edit *edit, json_object *http, json_object *wanted, json_object *model)
{
    struct dict other_canaries = {0};
    if (js_length(wanted)) {
        find_other_canaries(edit, http, &other_canaries);
    }
    size_t next = 0;
    bool in_place = true;
    JS_FOR_EACH (route, http) {
        if (is_ours(edit, route, model)) {
            in_place = in_place && same_route(route, js_at(wanted, next++));
        } else if (next < js_length(wanted)) {
            in_place = in_place && looks_managed_by_another(route, &other_canaries);
        }
    }
    dict_clear(&other_canaries, NULL);
    return in_place && next == js_length(wanted);
}

static void
note_changes(const struct edit *edit, json_object *found, json_object *wanted)
{
    size_t before = edit->changes->count;
    const struct strlist *names = &edit->rollout->managed_routes;
    for (size_t i = 0; i < names->count; i++) {
        json_object *old = js_find(found, "name", names->items[i]);
        json_object *now = js_find(wanted, "name", names->items[i]);
        if (!same_route(old, now)) {
            AUTO_FREE char *label = route_label("http", now ? now : old, 0);
            edit_changed(edit, "%s %s", label, !now ? "removed" : old ? "replaced" : "added");
        }
    }
    if (edit->changes->count == before) {
        edit_changed(edit, "managed routes put first, each once");
    }
}

/* Another tenant's route may bear one of our names.  It is in the way only if we need the name, or
 * if it feeds our canary: a mere namesake must not hold up an abort. */
static bool
check_tenancy(const struct edit *edit, json_object *http, json_object *wanted, json_object *model)
{
    JS_FOR_EACH (route, http) {
        if (route_is_managed(edit->rollout, route) && !managed_may_touch(edit, route, model) &&
            (js_find(wanted, "name", js_string(route, "name")) ||
             weights_canary_entry(edit, route))) {
            AUTO_FREE char *label = route_label("http", route, route_index);
            edit_refuse(edit, REASON_FOREIGN_ROUTE,
                        "%s is in managedRoutes, but does not lead to namespace %s alone; choose "
                        "another name",
                        label, edit->rollout->meta.ns);
            return false;
        }
    }
    return true;
}

void
managed_set(const struct edit *edit, json_object *replayed, json_object *model)
{
    json_object *spec = js_object(edit->object, "spec");
    json_object *http = js_array(spec, "http");
    if (js_length(replayed) && strlen(js_dump(js_array(model, "route"))) > MAX_COPIED_BYTES) {
        edit_refuse(edit, REASON_INVALID_ROUTING,
                    "the destinations of the first selected route take more than %d bytes, too "
                    "many for managed routes to copy",
                    MAX_COPIED_BYTES);
        return;
    }
    AUTO_JSON json_object *routes = json_object_new_array();
    JS_FOR_EACH (route, model ? replayed : NULL) {
        js_append(routes, complete_route(edit, route, model));
    }
    if (!check_tenancy(edit, http, routes, model) || is_in_place(edit, http, routes, model)) {
        return;
    }

    AUTO_JSON json_object *found = json_object_new_array();
    AUTO_JSON json_object *rest = json_object_new_array();
    JS_FOR_EACH (route, http) {
        js_append(is_ours(edit, route, model) ? found : rest, json_object_get(route));
    }
    note_changes(edit, found, routes);
    JS_FOR_EACH (route, rest) {
        js_append(routes, json_object_get(route));
    }
    if (js_length(routes)) {
        js_set(spec, "http", STEAL(routes));
    } else {
        js_unset(spec, "http");
    }
}
