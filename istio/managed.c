#include "istio/managed.h"

#include <string.h>

#include "istio/host.h"
#include "istio/match.h"
#include "istio/weights.h"
#include "k8s/argo/budget.h"
#include "k8s/util/text.h"

/* Argo takes the port of the route's first destination. */
static json_object *
canary_destination(const struct edit *edit, json_object *model)
{
    const struct rollout *rollout = edit->rollout;
    json_object *own = js_object(weights_canary_entry(edit, model), "destination");
    json_object *first = js_object(js_at(js_array(model, "route"), 0), "destination");
    const char *host = rollout->router.rule ? edit->rule_host : rollout->canary_service;
    bool alone = rollout_has_one_writer(rollout);
    if ((alone || edit_is_elsewhere(edit)) &&
        !host_same(host, edit->target->ns, js_string(own, "host"), edit->target->ns)) {
        host = js_string(own, "host");
    }
    json_object *destination = json_object_new_object();
    js_set_string(destination, "host", host);
    js_set_nonempty(destination, "subset",
                    rollout->router.rule || alone ? js_string(own, "subset") : NULL);
    json_object *port = js_object(alone ? own : first, "port");
    if (port) {
        js_set(destination, "port", js_copy(port));
    }
    return destination;
}

/* The matches of a managed route, or NULL after a problem. */
static json_object *
matches_for(const struct edit *edit, json_object *replayed, const struct selected *model)
{
    AUTO_JSON json_object *own = match_from_step(replayed);
    if (!rollout_has_one_writer(edit->rollout)) {
        return STEAL(own);
    }
    const char *conflict = NULL;
    json_object *matches = match_narrow(js_array(model->route, "match"), own, &conflict);
    if (!matches) {
        AUTO_FREE char *name = str_quote(js_string(replayed, "name"));
        edit_refuse(edit, REASON_INVALID_STEP,
                    "the route %s and the steered %s both match on %s, one of them by a regex, and "
                    "Istio cannot ask for both; use exact or prefix",
                    name, model->label, conflict);
    }
    return matches;
}

/* Returns NULL if it would match no request. */
static json_object *
complete_route(const struct edit *edit, json_object *replayed, const struct selected *model)
{
    AUTO_JSON json_object *matches = matches_for(edit, replayed, model);
    if (!js_length(matches)) {
        return NULL;
    }
    bool alone = rollout_has_one_writer(edit->rollout);
    json_object *route = alone ? js_copy(model->route) : json_object_new_object();
    js_set_string(route, "name", js_string(replayed, "name"));
    js_set(route, "match", STEAL(matches));
    if (js_field(replayed, "percentage")) {
        static const char *const other_mirrors[] = {"mirrors", "mirrorPercent", "mirror_percent"};
        for (size_t i = 0; i < ARRAY_SIZE(other_mirrors); i++) {
            js_unset(route, other_mirrors[i]);
        }
        js_set_int(js_ensure_object(route, "mirrorPercentage"), "value",
                   js_int(replayed, "percentage", 0));
        js_set(route, "route", js_copy(js_array(model->route, "route")));
        js_set(route, "mirror", canary_destination(edit, model->route));
    } else {
        json_object *own = alone ? weights_canary_entry(edit, model->route) : NULL;
        json_object *entry = own ? js_copy(own) : json_object_new_object();
        js_set(entry, "destination", canary_destination(edit, model->route));
        js_set_int(entry, "weight", 100);
        js_unset(route, "route");
        js_append(js_ensure_array(route, "route"), entry);
    }
    return route;
}

size_t
managed_cost(const struct edit *edit, json_object *model, size_t arms_cost)
{
    if (!js_length(edit->replayed)) {
        return 0;
    }
    bool alone = rollout_has_one_writer(edit->rollout);
    json_object *outer = alone ? js_array(model, "match") : NULL;
    size_t copied = budget_cost(alone ? model : js_array(model, "route")) + arms_cost;
    size_t outer_cost = budget_cost(outer), cost = 0;
    JS_FOR_EACH (step, edit->replayed) {
        cost += copied + js_length(js_array(step, "match")) * outer_cost +
                MAX(js_length(outer), 1) * budget_cost(step);
    }
    return cost;
}

/* A copy without what Argo leaves out: zeroes, and the headers of the destinations that it copies.
 */
static json_object *
essence(const struct edit *edit, json_object *route)
{
    json_object *copy = js_copy(route);
    JS_FOR_EACH (entry, js_array(copy, "route")) {
        if (js_int(entry, "weight", -1) == 0) {
            js_unset(entry, "weight");
        }
        if (js_field(entry, "headers") && !rollout_has_one_writer(edit->rollout)) {
            js_unset(entry, "headers");
        }
    }
    if (js_int(copy, "mirrorPercentage.value", -1) == 0) {
        js_unset(js_object(copy, "mirrorPercentage"), "value");
    }
    return copy;
}

static bool
same_route(const struct edit *edit, json_object *a, json_object *b)
{
    AUTO_JSON json_object *plain_a = essence(edit, a);
    AUTO_JSON json_object *plain_b = essence(edit, b);
    return js_equal(plain_a, plain_b);
}

static bool
is_at_home(const struct edit *edit, json_object *destination)
{
    return host_lies_in(js_string(destination, "host"), edit->target->ns, edit->rollout->meta.ns);
}

/* Puts the destinations of a route that lie in other namespaces into a set. */
static void
add_foreign_destinations(const struct edit *edit, json_object *route, struct dict *set)
{
    AUTO_JSON json_object *all = json_object_new_array();
    if (js_field(route, "mirror")) {
        js_append(all, json_object_get(js_field(route, "mirror")));
    }
    JS_FOR_EACH (entry, js_array(route, "mirrors")) {
        js_append(all, json_object_get(js_field(entry, "destination")));
    }
    JS_FOR_EACH (entry, js_array(route, "route")) {
        js_append(all, json_object_get(js_field(entry, "destination")));
    }
    JS_FOR_EACH (destination, all) {
        if (!is_at_home(edit, destination)) {
            dict_put(set, str_or(js_string(destination, "host"), ""), NULL);
        }
    }
}

/* Our own routes copy from steered ones, so they may have the foreign destinations of those. */
static bool
serves_us_alone(const struct edit *edit, json_object *route, const struct dict *copied)
{
    size_t n_entries = js_length(js_array(route, "route"));
    bool may_be_copy = weights_is_canary(edit, js_field(route, "mirror")) ||
                       (n_entries == 1 && weights_canary_entry(edit, route));
    struct dict foreign = {0};
    add_foreign_destinations(edit, route, &foreign);
    bool alone = n_entries > 0;
    DICT_FOR_EACH (host, &foreign) {
        alone &= may_be_copy && dict_has(copied, host->key);
    }
    dict_clear(&foreign, NULL);
    return alone;
}

void
managed_find(const struct edit *edit, const struct selection *steered, json_object *ours,
             json_object *others)
{
    struct dict copied = {0};
    for (size_t i = 0; edit_is_elsewhere(edit) && i < steered->n_http; i++) {
        add_foreign_destinations(edit, steered->items[i].route, &copied);
    }
    JS_FOR_EACH (route, js_array(edit->object, "spec.http")) {
        bool is_ours = route_is_managed(edit->rollout, route) &&
                       (!edit_is_elsewhere(edit) || serves_us_alone(edit, route, &copied));
        js_append(is_ours ? ours : others, json_object_get(route));
    }
    dict_clear(&copied, NULL);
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

/* Two Rollouts that share a VirtualService, or a steered route, cannot both have their routes in
 * the same place, and would leapfrog for ever if each insisted. */
static bool
may_come_between(const struct edit *edit, json_object *route, const struct dict *other_canaries)
{
    json_object *canary = managed_shape_canary(route);
    if (rollout_has_one_writer(edit->rollout)) {
        json_object *entries = js_array(route, "route");
        canary = js_length(entries) == 1 ? js_field(js_at(entries, 0), "destination")
                                         : js_field(route, "mirror");
    }
    AUTO_FREE char *key = canary ? destination_key(canary) : NULL;
    return dict_has(other_canaries, key);
}

/* The http routes of one VirtualService, sorted by whose they are. */
struct layout {
    json_object *found, *others; /* As they stand. */
    json_object *wanted;         /* Ours as they should be. */
    json_object *routes;         /* All as they should be. */
};

/* Takes every route that may come between out of a copy of 'routes'. */
static json_object *
without_rivals(const struct edit *edit, json_object *routes, const struct dict *other_canaries)
{
    json_object *rest = json_object_new_array();
    JS_FOR_EACH (route, routes) {
        if (route_is_managed(edit->rollout, route) ||
            !may_come_between(edit, route, other_canaries)) {
            js_append(rest, json_object_get(route));
        }
    }
    return rest;
}

static bool
is_in_place(const struct edit *edit, json_object *http, const struct layout *layout)
{
    if (!js_length(layout->wanted)) {
        return !js_length(layout->found);
    }
    struct dict other_canaries = {0};
    find_other_canaries(edit, http, &other_canaries);
    AUTO_JSON json_object *now = without_rivals(edit, http, &other_canaries);
    AUTO_JSON json_object *due = without_rivals(edit, layout->routes, &other_canaries);
    dict_clear(&other_canaries, NULL);

    bool same = js_length(now) == js_length(due);
    JS_FOR_EACH (route, now) {
        json_object *other = js_at(due, route_index);
        same = same && (route == other || same_route(edit, route, other));
    }
    return same;
}

static void
note_changes(const struct edit *edit, json_object *found, json_object *wanted)
{
    size_t before = edit->changes->count;
    const struct strlist *names = &edit->rollout->managed_routes;
    for (size_t i = 0; i < names->count; i++) {
        json_object *old = js_find(found, "name", names->items[i]);
        json_object *now = js_find(wanted, "name", names->items[i]);
        if (!same_route(edit, old, now)) {
            AUTO_FREE char *label = route_label("http", now ? now : old, 0);
            edit_changed(edit, "%s %s", label, !now ? "removed" : old ? "replaced" : "added");
        }
    }
    if (edit->changes->count == before) {
        edit_changed(edit, "managed routes put in their places");
    }
}

/* Another tenant's route may bear one of our names.  It is in the way only if we need the name, or
 * if it feeds our canary: a mere namesake must not hold up an abort. */
static bool
check_tenancy(const struct edit *edit, const struct layout *layout)
{
    JS_FOR_EACH (route, layout->others) {
        if (route_is_managed(edit->rollout, route) &&
            (js_find(layout->wanted, "name", js_string(route, "name")) ||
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

static void
add_routes_for(const struct edit *edit, json_object *replayed, const struct selected *model,
               struct layout *layout)
{
    JS_FOR_EACH (step, replayed) {
        json_object *route = complete_route(edit, step, model);
        if (route) {
            js_append(layout->wanted, route);
            js_append(layout->routes, json_object_get(route));
        }
    }
}

static void
lay_out(const struct edit *edit, json_object *replayed, const struct selection *steered,
        struct layout *layout)
{
    bool alone = rollout_has_one_writer(edit->rollout);
    if (!alone && steered->n_http) {
        add_routes_for(edit, replayed, &steered->items[0], layout);
    }
    JS_FOR_EACH (route, layout->others) {
        for (size_t i = 0; alone && i < steered->n_http; i++) {
            if (steered->items[i].route == route) {
                add_routes_for(edit, replayed, &steered->items[i], layout);
            }
        }
        js_append(layout->routes, json_object_get(route));
    }
}

void
managed_set(const struct edit *edit, json_object *replayed, const struct selection *steered)
{
    json_object *spec = js_object(edit->object, "spec");
    json_object *http = js_array(spec, "http");
    AUTO_JSON json_object *lists = json_object_new_object();
    struct layout layout = {js_ensure_array(lists, "found"), js_ensure_array(lists, "others"),
                            js_ensure_array(lists, "wanted"), js_ensure_array(lists, "routes")};
    managed_find(edit, steered, layout.found, layout.others);
    lay_out(edit, replayed, steered, &layout);
    if (!check_tenancy(edit, &layout) || is_in_place(edit, http, &layout)) {
        return;
    }
    note_changes(edit, layout.found, layout.wanted);
    if (js_length(layout.routes)) {
        js_set(spec, "http", json_object_get(layout.routes));
    } else {
        js_unset(spec, "http");
    }
}
