#include "k8s/gateway/view.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/gateway/hostname.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

static bool
keep_none(const char *key UNUSED, const char *value UNUSED)
{
    return false;
}

void
api_object_parse(struct api_object *object, json_object *json)
{
    json_object *status = js_object(json, "status");
    meta_parse(&object->meta, json, keep_none, keep_none);
    object->generation = js_int(json, "metadata.generation", 0);
    object->status = status ? xstrdup(js_dump(status)) : NULL;
}

void
api_object_clear(struct api_object *object)
{
    meta_clear(&object->meta);
    free(object->status);
}

static void *
class_parse(json_object *json)
{
    struct gateway_class *view = xcalloc(1, sizeof *view);
    api_object_parse(&view->object, json);
    view->ours = js_is(json, "spec.controllerName", GATEWAY_CONTROLLER);
    return view;
}

static void
class_destroy(void *view)
{
    if (view) {
        api_object_clear(view);
        free(view);
    }
}

const struct view_class gateway_class_view = {class_parse, class_destroy};

/* The first refusal stands. */
static void
refuse(struct listener *listener, enum reason reason, const char *what, const char *value,
       const char *why)
{
    if (!listener->refusal) {
        AUTO_FREE char *quoted = str_quote(str_or(value, ""));
        listener->refusal_reason = reason;
        listener->refusal = xasprintf("the %s %s %s", what, quoted, why);
    }
}

static void
parse_kinds(struct listener *listener, json_object *kinds)
{
    listener->takes_routes = !js_length(kinds);
    JS_FOR_EACH (kind, kinds) {
        if (js_is(kind, "kind", "HTTPRoute") &&
            (!js_string(kind, "group") || js_is(kind, "group", GATEWAY_GROUP))) {
            listener->takes_routes = true;
        } else if (!listener->foreign_kind) {
            listener->foreign_kind = str_quote(str_or(js_string(kind, "kind"), ""));
        }
    }
}

static void
parse_namespaces(struct listener *listener, json_object *namespaces)
{
    const char *from = str_or(js_string(namespaces, "from"), "Same");
    if (str_eq(from, "All")) {
        listener->from = FROM_ALL;
    } else if (str_eq(from, "Selector")) {
        AUTO_FREE char *error = NULL;
        listener->from = FROM_SELECTOR;
        listener->selector = selector_from_json(js_object(namespaces, "selector"), &error);
        if (error) {
            AUTO_FREE char *why = xasprintf("is not valid: %s", error);
            refuse(listener, REASON_UNSUPPORTED_VALUE, "namespace selector of", listener->name,
                   why);
        }
    } else if (!str_eq(from, "Same")) {
        refuse(listener, REASON_UNSUPPORTED_VALUE, "value", from, "is not Same, All or Selector");
    }
}

static void
parse_listener(struct listener *listener, json_object *json)
{
    const char *hostname = js_string(json, "hostname");
    int64_t port = js_int(json, "port", 0);
    listener->name = xstrdup(str_or(js_string(json, "name"), ""));
    listener->hostname = xstrdup(str_or(hostname, HOSTNAME_ANY));
    parse_kinds(listener, js_array(json, "allowedRoutes.kinds"));

    if (!js_is(json, "protocol", "HTTP")) {
        listener->takes_routes = false;
        refuse(listener, REASON_UNSUPPORTED_PROTOCOL, "protocol", js_string(json, "protocol"),
               "is not supported; only HTTP is");
    }
    if (port >= 1 && port <= 65535) {
        listener->port = (int) port;
    } else {
        refuse(listener, REASON_PORT_UNAVAILABLE, "port of", listener->name,
               "is not from 1 to 65535");
    }
    if (!str_empty(hostname) && !hostname_is_valid(hostname)) {
        refuse(listener, REASON_UNSUPPORTED_VALUE, "hostname", hostname, "is not a valid DNS name");
    }
    parse_namespaces(listener, js_object(json, "allowedRoutes.namespaces"));
}

/* The Gateway API picks no winner among listeners that a request cannot tell apart. */
static void
find_conflicts(struct gateway *gateway)
{
    for (size_t i = 0; i < gateway->n_listeners; i++) {
        struct listener *a = &gateway->listeners[i];
        for (size_t j = 0; !a->refusal && j < gateway->n_listeners; j++) {
            const struct listener *b = &gateway->listeners[j];
            if (i != j && (!b->refusal || b->conflicted) && a->port == b->port &&
                str_eq(a->hostname, b->hostname)) {
                a->conflicted = true;
                refuse(a, REASON_HOSTNAME_CONFLICT, "listener", b->name,
                       "has the same port and hostname");
            }
        }
    }
}

static void
parse_extra_ports(struct gateway *gateway, const char *annotation)
{
    AUTO_STRLIST struct strlist items = {0};
    strlist_split(&items, annotation, ',');
    strlist_sort_unique(&items);
    for (size_t i = 0; i < items.count; i++) {
        int port = 0;
        bool valid = scalar_port(items.items[i], &port);
        if (valid && gateway->n_extra_ports < GATEWAY_MAX_EXTRA_PORTS) {
            gateway->extra_ports[gateway->n_extra_ports++] = port;
        } else if (!gateway->bad_extra_port) {
            AUTO_FREE char *quoted = str_quote(items.items[i]);
            gateway->bad_extra_port =
                valid ? xasprintf(EXTRA_PORTS_ANNOTATION " may list at most %d ports",
                                  GATEWAY_MAX_EXTRA_PORTS)
                      : xasprintf(EXTRA_PORTS_ANNOTATION ": %s is not a port from 1 to 65535",
                                  quoted);
        }
    }
}

static void *
gateway_parse(json_object *json)
{
    struct gateway *gateway = xcalloc(1, sizeof *gateway);
    api_object_parse(&gateway->object, json);
    gateway->class_name = xstrdup(str_or(js_string(json, "spec.gatewayClassName"), ""));

    json_object *listeners = js_array(json, "spec.listeners");
    JS_FOR_EACH (listener, listeners) {
        gateway->listeners =
            xgrow(gateway->listeners, gateway->n_listeners, sizeof *gateway->listeners);
        parse_listener(&gateway->listeners[gateway->n_listeners++], listener);
    }
    find_conflicts(gateway);
    json_object *annotations = js_object(json, "metadata.annotations");
    parse_extra_ports(gateway, js_string(js_field(annotations, EXTRA_PORTS_ANNOTATION), ""));
    return gateway;
}

static void
gateway_destroy(void *view)
{
    struct gateway *gateway = view;
    if (!gateway) {
        return;
    }
    for (size_t i = 0; i < gateway->n_listeners; i++) {
        struct listener *listener = &gateway->listeners[i];
        free(listener->name);
        free(listener->hostname);
        free(listener->refusal);
        free(listener->foreign_kind);
        selector_destroy(listener->selector);
    }
    free(gateway->listeners);
    free(gateway->class_name);
    free(gateway->bad_extra_port);
    api_object_clear(&gateway->object);
    free(gateway);
}

const struct view_class gateway_view = {gateway_parse, gateway_destroy};

static void *
grant_parse(json_object *json)
{
    struct grant *grant = xcalloc(1, sizeof *grant);
    meta_parse(&grant->meta, json, keep_none, keep_none);

    json_object *sources = js_array(json, "spec.from"), *targets = js_array(json, "spec.to");
    JS_FOR_EACH (from, sources) {
        if (js_is(from, "group", GATEWAY_GROUP) && js_is(from, "kind", "HTTPRoute")) {
            strlist_add(&grant->namespaces, str_or(js_string(from, "namespace"), ""));
        }
    }
    JS_FOR_EACH (to, targets) {
        if (str_empty(js_string(to, "group")) && js_is(to, "kind", "Service")) {
            grant->all_services |= !js_get(to, "name");
            strlist_add(&grant->services, str_or(js_string(to, "name"), ""));
        }
    }
    return grant;
}

static void
grant_destroy(void *view)
{
    struct grant *grant = view;
    if (grant) {
        meta_clear(&grant->meta);
        strlist_clear(&grant->namespaces);
        strlist_clear(&grant->services);
        free(grant);
    }
}

const struct view_class grant_view = {grant_parse, grant_destroy};

static const char *
string_or(json_object *object, const char *path, const char *if_absent)
{
    const char *string = js_string(object, path);
    return string ? string : if_absent;
}

static enum route_standing
read_standing(const struct httproute *route, json_object *ref, json_object *statuses)
{
    JS_FOR_EACH (status, statuses) {
        if (!js_is(status, "controllerName", GATEWAY_CONTROLLER) ||
            !js_equal(js_get(status, "parentRef"), ref)) {
            continue;
        }
        json_object *accepted = js_find(js_array(status, "conditions"), "type", "Accepted");
        if (js_is(accepted, "status", "True")) {
            return js_int(accepted, "observedGeneration", -1) == route->object.generation
                       ? STANDING_CURRENT
                       : STANDING_EARLIER;
        } else if (str_ends(js_string(accepted, "message"), STANDING_KEPT)) {
            return STANDING_EARLIER;
        }
    }
    return STANDING_NONE;
}

static void
parse_parent(struct httproute *route, json_object *json, json_object *statuses)
{
    const char *group = string_or(json, "group", GATEWAY_GROUP);
    const char *kind = string_or(json, "kind", "Gateway");
    bool is_service = !*group && str_eq(kind, "Service");
    if (!is_service && !(str_eq(group, GATEWAY_GROUP) && str_eq(kind, "Gateway"))) {
        return;
    }
    const char *text = js_dump(json);
    for (size_t i = 0; i < route->n_parents; i++) {
        if (str_eq(route->parents[i].text, text)) {
            return;
        }
    }

    const char *ns = str_or(js_string(json, "namespace"), route->object.meta.ns);
    route->parents = xgrow(route->parents, route->n_parents, sizeof *route->parents);
    route->parents[route->n_parents++] = (struct parent_ref){
        .text = xstrdup(text),
        .is_service = is_service,
        .ns = xstrdup(ns),
        .key = object_key(ns, js_string(json, "name")),
        .section = xstrdup_or_null(str_or(js_string(json, "sectionName"), NULL)),
        .port = js_int(json, "port", 0),
        .standing = read_standing(route, json, statuses),
    };
}

/* Returns the rule's fault, if this backend gives it one. */
static char *
parse_backend(struct backend_ref *backend, json_object *json, const char *route_ns)
{
    const char *group = string_or(json, "group", ""), *kind = string_or(json, "kind", "Service");
    const char *name = string_or(json, "name", "");
    if (*group || !str_eq(kind, "Service")) {
        backend->foreign_kind = xasprintf("%s%s%s", kind, *group ? "." : "", group);
    }
    backend->ns = xstrdup(str_or(js_string(json, "namespace"), route_ns));
    backend->key = object_key(backend->ns, name);
    backend->name = backend->key + strlen(backend->key) - strlen(name);
    backend->port = js_int(json, "port", 0);
    backend->weight = js_get(json, "weight") ? js_int(json, "weight", -1) : 1;

    if (backend->weight < 0 || backend->weight > BACKEND_MAX_WEIGHT) {
        AUTO_FREE char *quoted = str_quote(js_dump(js_get(json, "weight")));
        backend->weight = 0;
        return xasprintf("the weight %s is not a whole number from 0 to %d", quoted,
                         BACKEND_MAX_WEIGHT);
    } else if (js_length(js_array(json, "filters"))) {
        return xstrdup("filters on a backend are not supported");
    }
    return NULL;
}

static void
note_fault(struct rule *rule, char *fault)
{
    if (rule->fault) {
        free(fault);
    } else {
        rule->fault = fault;
    }
}

static void
drop_matches(struct rule *rule)
{
    for (size_t i = 0; i < rule->n_matches; i++) {
        match_clear(&rule->matches[i]);
    }
    free(STEAL(rule->matches));
    rule->n_matches = 0;
}

static void
parse_rule(struct rule *rule, json_object *json, const char *route_ns)
{
    json_object *matches = js_array(json, "matches"), *backends = js_array(json, "backendRefs");
    rule->hash = hash_string(HASH_BASIS, json ? js_dump(json) : "");

    rule->n_matches = MAX(js_length(matches), 1);
    rule->matches = xcalloc(rule->n_matches, sizeof *rule->matches);
    for (size_t i = 0; i < rule->n_matches; i++) {
        note_fault(rule, match_parse(&rule->matches[i], js_at(matches, i)));
    }
    if (rule->fault) {
        drop_matches(rule);
    }
    note_fault(rule, filters_parse(&rule->filters, json, rule->matches, rule->n_matches));

    if (js_length(backends) > RULE_MAX_BACKENDS) {
        note_fault(rule, xasprintf("a rule may have at most %d backends", RULE_MAX_BACKENDS));
    } else if (js_length(backends)) {
        rule->n_backends = js_length(backends);
        rule->backends = xcalloc(rule->n_backends, sizeof *rule->backends);
        for (size_t i = 0; i < rule->n_backends; i++) {
            note_fault(rule, parse_backend(&rule->backends[i], js_at(backends, i), route_ns));
        }
    }
}

static void *
route_parse(json_object *json)
{
    struct httproute *route = xcalloc(1, sizeof *route);
    api_object_parse(&route->object, json);
    route->references = 1;
    route->hash = hash_string(HASH_BASIS, route->object.meta.uid);

    json_object *parents = js_array(json, "spec.parentRefs");
    JS_FOR_EACH (parent, parents) {
        if (js_string(parent, "name")) {
            parse_parent(route, parent, js_array(json, "status.parents"));
        }
    }

    json_object *hostnames = js_array(json, "spec.hostnames");
    JS_FOR_EACH (item, hostnames) {
        const char *hostname = str_or(js_string(item, ""), "");
        route->hash = hash_string(route->hash, hostname);
        if (hostname_is_valid(hostname)) {
            strlist_add(&route->hostnames, hostname);
        } else if (!route->bad_hostname) {
            route->bad_hostname = str_quote(hostname);
        }
    }

    json_object *rules = js_array(json, "spec.rules");
    route->n_rules = MAX(js_length(rules), 1);
    route->rules = xcalloc(route->n_rules, sizeof *route->rules);
    for (size_t i = 0; i < route->n_rules; i++) {
        parse_rule(&route->rules[i], js_at(rules, i), route->object.meta.ns);
        route->hash = hash_bytes(route->hash, &route->rules[i].hash, sizeof route->rules[i].hash);
    }
    return route;
}

static void
rule_clear(struct rule *rule)
{
    drop_matches(rule);
    for (size_t i = 0; i < rule->n_backends; i++) {
        free(rule->backends[i].foreign_kind);
        free(rule->backends[i].ns);
        free(rule->backends[i].key);
    }
    free(rule->backends);
    filters_clear(&rule->filters);
    free(rule->fault);
}

static void
route_destroy(void *view)
{
    struct httproute *route = view;
    if (!route || --route->references) {
        return;
    }
    for (size_t i = 0; i < route->n_parents; i++) {
        free(route->parents[i].text);
        free(route->parents[i].ns);
        free(route->parents[i].key);
        free(route->parents[i].section);
    }
    for (size_t i = 0; i < route->n_rules; i++) {
        rule_clear(&route->rules[i]);
    }
    free(route->parents);
    free(route->rules);
    strlist_clear(&route->hostnames);
    free(route->bad_hostname);
    api_object_clear(&route->object);
    free(route);
}

struct httproute *
httproute_ref(const struct httproute *route)
{
    struct httproute *counted = (struct httproute *) route;
    counted->references++;
    return counted;
}

const struct view_class httproute_view = {route_parse, route_destroy};
