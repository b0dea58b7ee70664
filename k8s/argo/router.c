#include "k8s/argo/router.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"
#include "k8s/yaml/yaml.h"

/* No API server checks the annotation or the plugin's configuration, so their shape is checked
 * here. */
struct field_shape {
    const char *name;
    enum json_type type;
    enum json_type item_type;         /* For an array. */
    const struct field_shape *fields; /* Of the object, or of each item; ends with a NULL name. */
};

static const struct field_shape port_shape[] = {
    {.name = "port", .type = json_type_int},
    {"sniHosts", json_type_array, json_type_string, NULL},
    {0},
};

static const struct field_shape service_shape[] = {
    {.name = "name", .type = json_type_string},
    {"routes", json_type_array, json_type_string, NULL},
    {"tlsRoutes", json_type_array, json_type_object, port_shape},
    {"tcpRoutes", json_type_array, json_type_object, port_shape},
    {0},
};

static const struct field_shape rule_shape[] = {
    {.name = "name", .type = json_type_string},
    {.name = "stableSubsetName", .type = json_type_string},
    {.name = "canarySubsetName", .type = json_type_string},
    {"additionalSubsetNames", json_type_array, json_type_string, NULL},
    {0},
};

static const struct field_shape annotation_shape[] = {
    {.name = "virtualService", .type = json_type_object, .fields = service_shape},
    {"virtualServices", json_type_array, json_type_object, service_shape},
    {.name = "destinationRule", .type = json_type_object, .fields = rule_shape},
    {.name = "steps", .type = json_type_object},
    {0},
};

static const struct field_shape istio_shape[] = {
    {.name = "virtualService", .type = json_type_object, .fields = service_shape},
    {"virtualServices", json_type_array, json_type_object, service_shape},
    {.name = "destinationRule", .type = json_type_object, .fields = rule_shape},
    {0},
};

static const struct field_shape consul_shape[] = {
    {.name = "service", .type = json_type_string},
    {0},
};

static const struct field_shape plugin_shape[] = {
    {.name = "consul", .type = json_type_object, .fields = consul_shape},
    {.name = "istio", .type = json_type_object, .fields = istio_shape},
    {0},
};

static const struct field_shape header_match_shape[] = {
    {.name = "headerName", .type = json_type_string},
    {.name = "headerValue", .type = json_type_object},
    {0},
};

static const struct field_shape header_route_shape[] = {
    {.name = "name", .type = json_type_string},
    {"match", json_type_array, json_type_object, header_match_shape},
    {0},
};

static const struct field_shape mirror_match_shape[] = {
    {.name = "method", .type = json_type_object},
    {.name = "path", .type = json_type_object},
    {.name = "headers", .type = json_type_object},
    {0},
};

static const struct field_shape mirror_route_shape[] = {
    {.name = "name", .type = json_type_string},
    {"match", json_type_array, json_type_object, mirror_match_shape},
    {.name = "percentage", .type = json_type_int},
    {0},
};

static const struct field_shape step_shape[] = {
    {.name = "setHeaderRoute", .type = json_type_object, .fields = header_route_shape},
    {.name = "setMirrorRoute", .type = json_type_object, .fields = mirror_route_shape},
    {0},
};

static char *check_fields(json_object *, const struct field_shape *);

static char *
check_value(const char *name, json_object *value, enum json_type type,
            const struct field_shape *fields)
{
    if (!json_object_is_type(value, type)) {
        AUTO_FREE char *quoted =
            str_quote(js_string(value, "") ? js_string(value, "") : js_dump(value));
        return xasprintf("%s: want a value of type %s, not %s", name, json_type_to_name(type),
                         quoted);
    }
    return fields && type == json_type_object ? check_fields(value, fields) : NULL;
}

static char *
unknown_field(const char *name, const struct field_shape *fields)
{
    AUTO_STRLIST struct strlist known = {0};
    for (; fields->name; fields++) {
        strlist_add(&known, fields->name);
    }
    AUTO_FREE char *quoted = str_quote(name);
    AUTO_FREE char *list = strlist_join(&known, ", ");
    return xasprintf("unknown field %s; want one of %s", quoted, list);
}

static char *
check_fields(json_object *object, const struct field_shape *fields)
{
    JS_FOR_EACH_FIELD (field, object) {
        const struct field_shape *shape = fields;
        while (shape->name && !str_eq(shape->name, field.name)) {
            shape++;
        }
        if (!shape->name) {
            return unknown_field(field.name, fields);
        }
        char *error =
            field.value ? check_value(shape->name, field.value, shape->type, shape->fields) : NULL;
        for (size_t i = 0; !error && i < js_length(field.value); i++) {
            error =
                check_value(shape->name, js_at(field.value, i), shape->item_type, shape->fields);
        }
        if (error) {
            return error;
        }
    }
    return NULL;
}

char *
target_key(const char *kind, const char *ns, const char *name)
{
    return xasprintf("%s %s/%s", kind, str_or(ns, ""), str_or(name, ""));
}

struct target
target_make(const char *kind, const char *ns, const char *name)
{
    return (struct target){
        .kind = kind, .ns = xstrdup(ns), .name = xstrdup(name), .key = target_key(kind, ns, name)};
}

void
target_clear(struct target *target)
{
    free(target->ns);
    free(target->name);
    free(target->key);
    strlist_clear(&target->routes);
    json_object_put(target->tls);
    json_object_put(target->tcp);
}

/* Returns the target of this name, after adding it if it is new. */
static struct target *
ensure_target(struct router *router, const char *kind, const char *ns, const char *name)
{
    AUTO_FREE char *key = target_key(kind, ns, name);
    for (size_t i = 0; i < router->n_targets; i++) {
        if (str_eq(router->targets[i].key, key)) {
            return &router->targets[i];
        }
    }
    router->targets = xgrow(router->targets, router->n_targets, sizeof *router->targets);
    struct target *target = &router->targets[router->n_targets++];
    *target = target_make(kind, ns, name);
    target->tls = json_object_new_array();
    target->tcp = json_object_new_array();
    return target;
}

bool
target_name_is_valid(const char *name)
{
    size_t length = name ? strlen(name) : 0;
    return length > 0 && length <= 253 && name[0] != '.' &&
           strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") == length;
}

static void
append_all(json_object *array, json_object *more)
{
    JS_FOR_EACH (item, more) {
        js_append(array, json_object_get(item));
    }
}

static char *
add_service(struct router *router, json_object *entry, const char *ns)
{
    AUTO_FREE char *name = xstrdup(str_or(js_string(entry, "name"), ""));
    char *dot = strrchr(name, '.');
    if (dot) {
        *dot = '\0';
        ns = dot + 1;
    }
    if (!target_name_is_valid(name) || (dot && !target_name_is_valid(ns))) {
        AUTO_FREE char *quoted = str_quote(js_string(entry, "name"));
        return xasprintf("%s does not name a VirtualService; want NAME or NAME.NAMESPACE", quoted);
    }
    struct target *target = ensure_target(router, KIND_VIRTUAL_SERVICE, ns, name);
    js_strings(entry, "routes", &target->routes);
    append_all(target->tls, js_array(entry, "tlsRoutes"));
    append_all(target->tcp, js_array(entry, "tcpRoutes"));
    if (target->routes.count + js_length(target->tls) + js_length(target->tcp) >
        ROUTING_MAX_ITEMS) {
        return xasprintf("it lists more than %d routes of %s", ROUTING_MAX_ITEMS, target->key);
    }
    return NULL;
}

static char *
add_services(struct router *router, json_object *istio, const char *ns)
{
    json_object *one = js_object(istio, "virtualService");
    json_object *many = js_array(istio, "virtualServices");
    if ((one != NULL) == (js_length(many) > 0)) {
        return xstrdup("want either virtualService or virtualServices");
    }
    char *error = one ? add_service(router, one, ns) : NULL;
    for (size_t i = 0; !error && i < js_length(many); i++) {
        error = add_service(router, js_at(many, i), ns);
    }
    return error;
}

static char *
add_rule(struct router *router, json_object *rule, const char *ns)
{
    const char *name = js_string(rule, "name");
    const char *stable = js_string(rule, "stableSubsetName");
    const char *canary = js_string(rule, "canarySubsetName");
    if (!target_name_is_valid(name)) {
        AUTO_FREE char *quoted = str_quote(name);
        return xasprintf("%s does not name a DestinationRule", quoted);
    }
    if (str_empty(stable) || str_empty(canary) || str_eq(stable, canary)) {
        return xstrdup("destinationRule wants a stableSubsetName and a different canarySubsetName");
    }
    router->rule = ensure_target(router, KIND_DESTINATION_RULE, ns, name);
    router->stable_subset = xstrdup(stable);
    router->canary_subset = xstrdup(canary);
    js_strings(rule, "additionalSubsetNames", &router->extra_subsets);
    return NULL;
}

/* The name of a list, at any depth, that is past the limit; or NULL. */
static const char *
overlong_list(const char *name, json_object *value)
{
    const char *found = js_length(value) > ROUTING_MAX_ITEMS ? name : NULL;
    JS_FOR_EACH (item, value) {
        found = found ? found : overlong_list(name, item);
    }
    JS_FOR_EACH_FIELD (field, value) {
        found = found ? found : overlong_list(field.name, field.value);
    }
    return found;
}

static char *
check_lengths(json_object *value)
{
    const char *name = overlong_list("", value);
    return name ? xasprintf("%.64s has more than %d entries", name, ROUTING_MAX_ITEMS) : NULL;
}

char *
router_from_spec(struct router *router, json_object *istio, const char *ns)
{
    char *error = check_lengths(istio);
    if (error) {
        return error;
    }
    json_object *rule = js_object(istio, "destinationRule");
    error = add_services(router, istio, ns);
    if (!error && rule) {
        error = add_rule(router, rule, ns);
    }
    if (error) {
        router_clear(router);
    }
    return error;
}

char *
router_from_plugin(struct router *router, json_object *config, const char *ns)
{
    json_object *istio = js_object(config, "istio"), *consul = js_object(config, "consul");
    const char *service = js_string(consul, "service");
    char *error = check_value("the whole", config, json_type_object, plugin_shape);
    if (!error && !istio && !consul) {
        error = xstrdup("want consul, istio or both");
    }
    if (!error && consul && (!target_name_is_valid(service) || strchr(service, '.'))) {
        AUTO_FREE char *quoted = str_quote(service);
        error = xasprintf("consul.service is %s; want a mesh service's Consul name", quoted);
    }
    if (!error && istio) {
        error = router_from_spec(router, istio, ns);
    }
    if (!error) {
        router->consul_service = xstrdup_or_null(service);
    }
    return error;
}

char *
router_from_annotation(struct router *router, const char *text, const char *ns)
{
    char *error = NULL;
    AUTO_JSON json_object *istio = yaml_to_json(text, strlen(text), &error);
    AUTO_JSON json_object *steps = json_object_get(js_field(istio, "steps"));
    if (steps) {
        js_unset(istio, "steps");
    }
    if (!error) {
        error = check_value("the whole", istio, json_type_object, annotation_shape);
    }
    if (!error) {
        error = router_from_spec(router, istio, ns);
    }
    if (!error) {
        router->steps = STEAL(steps);
    }
    return error;
}

char *
router_check_steps(const struct router *router)
{
    json_object *steps = router->steps;
    if (steps && !js_object(steps, "")) {
        return check_value("steps", steps, json_type_object, NULL);
    }
    JS_FOR_EACH_FIELD (field, steps) {
        int64_t index;
        if (!scalar_int(field.name, 0, INT32_MAX, &index)) {
            AUTO_FREE char *quoted = str_quote(field.name);
            return xasprintf("steps: %s is not a step index; want a number from 0", quoted);
        }
        char *error = check_value("steps", field.value, json_type_object, step_shape);
        if (error) {
            return error;
        }
    }
    return check_lengths(steps);
}

void
router_clear(struct router *router)
{
    for (size_t i = 0; i < router->n_targets; i++) {
        target_clear(&router->targets[i]);
    }
    free(router->targets);
    free(router->consul_service);
    free(router->stable_subset);
    free(router->canary_subset);
    strlist_clear(&router->extra_subsets);
    json_object_put(router->steps);
    *router = (struct router){0};
}
