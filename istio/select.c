#include "istio/select.h"

#include <stdlib.h>

#include "istio/weights.h"
#include "k8s/argo/replay.h"
#include "k8s/util/text.h"

bool
route_is_managed(const struct rollout *rollout, json_object *route)
{
    const char *name = js_string(route, "name");
    return name && strlist_has(&rollout->managed_routes, name);
}

char *
route_label(const char *protocol, json_object *route, size_t index)
{
    if (str_empty(js_string(route, "name"))) {
        return xasprintf("%s route #%zu", protocol, index + 1);
    }
    AUTO_FREE char *quoted = str_quote(js_string(route, "name"));
    return xasprintf("%s route %s", protocol, quoted);
}

static json_object *
routes_of(const struct edit *edit, const char *protocol)
{
    return js_array(js_object(edit->object, "spec"), protocol);
}

static void
add(struct selection *selection, const char *protocol, json_object *route, size_t index)
{
    if (selection->count > ROUTING_MAX_ITEMS) {
        return;
    }
    for (size_t i = 0; i < selection->count; i++) {
        if (selection->items[i].route == route) {
            return;
        }
    }
    selection->items = xgrow(selection->items, selection->count, sizeof *selection->items);
    selection->items[selection->count++] =
        (struct selected){route, route_label(protocol, route, index)};
}

/* For a protocol of which the Rollout lists nothing. */
static void
select_only(const struct edit *edit, struct selection *selection, const char *protocol,
            const char *list_name)
{
    json_object *only = NULL;
    size_t candidates = 0;
    JS_FOR_EACH (route, routes_of(edit, protocol)) {
        if (!str_eq(protocol, "http") || !route_is_managed(edit->rollout, route)) {
            only = route;
            candidates++;
        }
    }
    if (candidates == 1) {
        add(selection, protocol, only, 0);
    } else if (candidates) {
        edit_refuse(edit, REASON_AMBIGUOUS_ROUTES,
                    "it has %zu %s routes; say in the Rollout's \"%s\" which to steer", candidates,
                    protocol, list_name);
    }
}

static void
select_named(const struct edit *edit, struct selection *selection, const char *name)
{
    AUTO_FREE char *quoted = str_quote(name);
    if (strlist_has(&edit->rollout->managed_routes, name)) {
        /* A mirror route gets its weights anyway.  Any other would be deleted on promotion. */
        if (!replay_has_mirror(edit->rollout, name)) {
            edit_refuse(edit, REASON_INVALID_ROUTING,
                        "the route %s is in both routes and managedRoutes; keep one", quoted);
        }
        return;
    }
    json_object *first = js_find(routes_of(edit, "http"), "name", name);
    if (!first) {
        edit_refuse(edit, REASON_ROUTE_NOT_FOUND, "it has no http route named %s", quoted);
    }

    /* Argo steers only the first of a name.  Without Argo, so are the others that it would fit. */
    JS_FOR_EACH (route, routes_of(edit, "http")) {
        if (js_is(route, "name", name) &&
            (route == first ||
             (rollout_has_one_writer(edit->rollout) && weights_canary_entry(edit, route)))) {
            add(selection, "http", route, route_index);
        }
    }
}

/* An entry without a port wants matches without one. */
static bool
has_port(json_object *route, int64_t port)
{
    bool found = false;
    JS_FOR_EACH (match, js_array(route, "match")) {
        int64_t its_port = js_int(match, "port", 0);
        if (its_port && its_port != port) {
            return false;
        }
        found |= its_port != 0;
    }
    return found == (port != 0);
}

/* True if the route's matches together name just the hosts in the set 'wanted'. */
static bool
has_hosts(json_object *route, const struct strlist *wanted)
{
    AUTO_STRLIST struct strlist seen = {0};
    JS_FOR_EACH (match, js_array(route, "match")) {
        JS_FOR_EACH (item, js_array(match, "sniHosts")) {
            const char *host = str_or(js_string(item, ""), "");
            if (!strlist_has(wanted, host)) {
                return false;
            }
            strlist_add_new(&seen, host);
        }
    }
    return seen.count == wanted->count;
}

static void
select_by_port(const struct edit *edit, struct selection *selection, const char *protocol,
               json_object *entries, const char *list_name)
{
    if (!js_length(entries)) {
        select_only(edit, selection, protocol, list_name);
    }
    JS_FOR_EACH (entry, entries) {
        AUTO_STRLIST struct strlist hosts = {0};
        js_strings(entry, "sniHosts", &hosts);
        strlist_sort_unique(&hosts);
        bool found = false;
        JS_FOR_EACH (route, routes_of(edit, protocol)) {
            if (has_port(route, js_int(entry, "port", 0)) &&
                (!str_eq(protocol, "tls") || has_hosts(route, &hosts))) {
                add(selection, protocol, route, route_index);
                found = true;
            }
        }
        if (!found) {
            edit_refuse(edit, REASON_ROUTE_NOT_FOUND,
                        "it has no %s route that matches exactly %.200s", protocol, js_dump(entry));
        }
    }
}

struct selection
selection_make(const struct edit *edit)
{
    const struct target *target = edit->target;
    struct selection selection = {0};
    if (!target->routes.count) {
        select_only(edit, &selection, "http", "routes");
    }
    for (size_t i = 0; i < target->routes.count; i++) {
        select_named(edit, &selection, target->routes.items[i]);
    }
    selection.n_http = selection.count;
    select_by_port(edit, &selection, "tls", target->tls, "tlsRoutes");
    select_by_port(edit, &selection, "tcp", target->tcp, "tcpRoutes");
    if (selection.count > ROUTING_MAX_ITEMS) {
        edit_refuse(edit, REASON_INVALID_ROUTING, "more than %d of its routes are selected",
                    ROUTING_MAX_ITEMS);
    }
    return selection;
}

void
selection_clear(struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++) {
        free(selection->items[i].label);
    }
    free(selection->items);
    *selection = (struct selection){0};
}
