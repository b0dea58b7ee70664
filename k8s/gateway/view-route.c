/* HTTPRoutes. */
#include <stdlib.h>
#include <string.h>

#include "consul/routes/weights.h"
#include "k8s/gateway/hostname.h"
#include "k8s/gateway/view.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define BYTES_PER_CONTAINER (JS_MAX_BYTES / JS_MAX_CONTAINERS)

static const char *
string_or(json_object *object, const char *path, const char *if_absent)
{
    const char *string = js_string(object, path);
    return string ? string : if_absent;
}

static void
parse_parent(struct httproute *route, json_object *json)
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
    backend->weight = js_get(json, "weight") ? js_int(json, "weight", -1) : 1;

    if (backend->weight < 0 || backend->weight > WEIGHT_MAX) {
        AUTO_FREE char *quoted = str_quote(js_dump(js_get(json, "weight")));
        backend->weight = 0;
        return xasprintf("the weight %s is not a whole number from 0 to %d", quoted, WEIGHT_MAX);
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

    if (js_length(backends) > WEIGHT_MAX_SHARES) {
        note_fault(rule, xasprintf("a rule may have at most %d backends", WEIGHT_MAX_SHARES));
    } else if (js_length(backends)) {
        rule->n_backends = js_length(backends);
        rule->backends = xcalloc(rule->n_backends, sizeof *rule->backends);
        for (size_t i = 0; i < rule->n_backends; i++) {
            note_fault(rule, parse_backend(&rule->backends[i], js_at(backends, i), route_ns));
        }
    }
}

static size_t
length_of(const char *string)
{
    return string ? strlen(string) : 0;
}

/* Escaping can make text six times as long, as when Consul writes < as \u003c. */
static size_t
cost_of_text(size_t length)
{
    return 6 * length / BYTES_PER_CONTAINER;
}

static size_t
cost_of_tests(const struct match_tests *tests)
{
    size_t cost = tests->count > 0;
    for (size_t i = 0; i < tests->count; i++) {
        cost += 1 + cost_of_text(strlen(tests->items[i].name) + strlen(tests->items[i].value));
    }
    return cost;
}

static size_t
cost_of_rule(const struct rule *rule)
{
    const struct filters *filters = &rule->filters;
    size_t action = (filters_modify_headers(filters) ? 8 : 0) +
                    cost_of_text(length_of(filters->rewrite) + length_of(filters->request_headers) +
                                 length_of(filters->response_headers));
    size_t cost = 0;
    for (size_t i = 0; i < rule->n_matches; i++) {
        const struct match *match = &rule->matches[i];
        size_t part = 4 + (match->method != NULL) + cost_of_text(strlen(match->path)) +
                      cost_of_tests(&match->headers) + cost_of_tests(&match->query) + action;
        cost += part * (size_t) match_count_parts(match);
    }
    return cost;
}

static void *
route_parse(json_object *json)
{
    struct httproute *route = xcalloc(1, sizeof *route);
    api_object_parse(&route->object, json);

    json_object *parents = js_array(json, "spec.parentRefs");
    JS_FOR_EACH (parent, parents) {
        if (js_string(parent, "name")) {
            parse_parent(route, parent);
        }
    }

    json_object *hostnames = js_array(json, "spec.hostnames");
    JS_FOR_EACH (item, hostnames) {
        const char *hostname = str_or(js_string(item, ""), "");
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
        route->cost += cost_of_rule(&route->rules[i]);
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
    if (!route) {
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

const struct view_class httproute_view = {route_parse, route_destroy};
