/* GatewayClasses, Gateways and ReferenceGrants. */
#include <stdlib.h>

#include "k8s/gateway/hostname.h"
#include "k8s/gateway/view.h"
#include "k8s/json/js.h"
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
refuse(struct listener *listener, const char *reason, const char *what, const char *value,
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
            refuse(listener, "UnsupportedValue", "namespace selector of", listener->name, why);
        }
    } else if (!str_eq(from, "Same")) {
        refuse(listener, "UnsupportedValue", "value", from, "is not Same, All or Selector");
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
        refuse(listener, "UnsupportedProtocol", "protocol", js_string(json, "protocol"),
               "is not supported; only HTTP is");
    }
    if (port >= 1 && port <= 65535) {
        listener->port = (int) port;
    } else {
        refuse(listener, "PortUnavailable", "port of", listener->name, "is not from 1 to 65535");
    }
    if (!str_empty(hostname) && !hostname_is_valid(hostname)) {
        refuse(listener, "UnsupportedValue", "hostname", hostname, "is not a valid DNS name");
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
                refuse(a, "HostnameConflict", "listener", b->name,
                       "has the same port and hostname");
            }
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
