/* The views take a field of the wrong type for an absent one, because an API server has checked
 * what they are given.  Nothing has checked a file, so this does: a value whose meaning is clear
 * is converted, and any other is refused. */
#include "k8s/files/conform.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/objects/view.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

enum shape {
    SHAPE_TEXT,
    SHAPE_TEXT_MAP,
    SHAPE_LIST,
    SHAPE_NAMESPACE,
    SHAPE_TIME,
    SHAPE_BOOLEAN,
    SHAPE_NUMBER,
    SHAPE_PORT,
    SHAPE_UNREAD, /* Dropped, to hold large lists in little memory. */
};

/* In a path, "[]" stands for each item of a list, and "a|b" for both fields. */
static const struct rule {
    const char *kind; /* NULL for all. */
    const char *path;
    enum shape shape;
} rules[] = {
    {NULL, "metadata.namespace", SHAPE_NAMESPACE},
    {NULL, "metadata.uid", SHAPE_TEXT},
    {NULL, "metadata.labels|annotations", SHAPE_TEXT_MAP},
    {NULL, "metadata.creationTimestamp|deletionTimestamp", SHAPE_TIME},
    {NULL, "metadata.generation", SHAPE_NUMBER},
    {NULL, "metadata.ownerReferences.[].controller", SHAPE_BOOLEAN},
    {NULL, "metadata.managedFields", SHAPE_UNREAD},
    {NULL, "spec.template.metadata.labels|annotations", SHAPE_TEXT_MAP},
    {NULL, "spec.template.spec.containers|initContainers.[].ports.[].containerPort", SHAPE_PORT},
    {"CronJob", "spec.jobTemplate.spec.template.metadata.labels|annotations", SHAPE_TEXT_MAP},
    {"CronJob",
     "spec.jobTemplate.spec.template.spec.containers|initContainers.[].ports.[].containerPort",
     SHAPE_PORT},
    {"Namespace", "metadata.name", SHAPE_NAMESPACE},
    {"Pod", "spec.nodeName", SHAPE_TEXT},
    {"Pod", "spec.containers|initContainers.[].ports.[].containerPort", SHAPE_PORT},
    {"Pod", "spec.containers|initContainers.[].env|resources|securityContext|volumeMounts",
     SHAPE_UNREAD},
    {"Pod", "spec.affinity|tolerations|volumes", SHAPE_UNREAD},
    {"Pod", "status.phase|podIP", SHAPE_TEXT},
    {"Pod", "status.conditions.[].type|status", SHAPE_TEXT},
    {"Pod", "status.containerStatuses|initContainerStatuses", SHAPE_UNREAD},
    {"Service", "spec.selector", SHAPE_TEXT_MAP},
    {"Service", "spec.clusterIP|type", SHAPE_TEXT},
    {"Service", "spec.publishNotReadyAddresses", SHAPE_BOOLEAN},
    {"Service", "spec.ports.[].port", SHAPE_PORT},
    {"Endpoints", "subsets.[].ports.[].port", SHAPE_PORT},
    {"Endpoints", "subsets.[].addresses|notReadyAddresses.[].targetRef.name", SHAPE_TEXT},
    {"EndpointSlice", "ports.[].port", SHAPE_PORT},
    {"EndpointSlice", "endpoints.[].conditions.ready", SHAPE_BOOLEAN},
    {"ReplicaSet", "spec|status.replicas|readyReplicas|availableReplicas", SHAPE_NUMBER},
    {"Rollout", "spec|status.replicas|currentStepIndex", SHAPE_NUMBER},
    {"Rollout", "spec.paused", SHAPE_BOOLEAN},
    {"Rollout", "spec.strategy.canary.steps.[].setWeight", SHAPE_NUMBER},
    {"Rollout", "status.abort|promoteFull", SHAPE_BOOLEAN},
    {"Rollout", "status.observedGeneration|workloadObservedGeneration", SHAPE_TEXT},
    {"Rollout", "status.canary.weights.canary|stable.weight", SHAPE_NUMBER},
    {"VirtualService", "spec.http|tcp|tls.[].route.[].weight", SHAPE_NUMBER},
    {"VirtualService", "spec.http|tcp|tls.[].route.[].destination.port.number", SHAPE_PORT},
    {"DestinationRule", "spec.subsets.[].labels", SHAPE_TEXT_MAP},
    {"Gateway", "spec.listeners.[].port", SHAPE_PORT},
    {"Gateway", "spec.listeners.[].hostname", SHAPE_TEXT},
    {"Gateway", "spec.listeners.[].allowedRoutes.kinds.[].kind", SHAPE_TEXT},
    {"Gateway", "spec.listeners.[].allowedRoutes.namespaces.from", SHAPE_TEXT},
    {"ReferenceGrant", "spec.from|to.[].kind", SHAPE_TEXT},
    {"HTTPRoute", "spec.hostnames", SHAPE_LIST},
    {"HTTPRoute", "spec.parentRefs.[].port", SHAPE_PORT},
    {"HTTPRoute", "spec.rules.[].matches.[].method", SHAPE_TEXT},
    {"HTTPRoute", "spec.rules.[].matches.[].path.type|value", SHAPE_TEXT},
    {"HTTPRoute", "spec.rules.[].matches.[].headers|queryParams.[].name|value", SHAPE_TEXT},
    {"HTTPRoute", "spec.rules.[].filters.[].type", SHAPE_TEXT},
    {"HTTPRoute", "spec.rules.[].timeouts.request", SHAPE_TEXT},
    {"HTTPRoute", "spec.rules.[].backendRefs.[].port", SHAPE_PORT},
    {"HTTPRoute", "spec.rules.[].backendRefs.[].weight", SHAPE_NUMBER},
};

static bool
is_listed(const char *name, const char *const *list)
{
    while (*list && !str_eq(name, *list)) {
        list++;
    }
    return *list != NULL;
}

bool
conform_field_is_text(const char *parent, const char *key)
{
    static const char *const maps[] = {"labels",       "annotations", "selector", "matchLabels",
                                       "sourceLabels", "set",         "add",      NULL};
    static const char *const fields[] = {"name",
                                         "namespace",
                                         "uid",
                                         "resourceVersion",
                                         "nodeName",
                                         "status",
                                         "command",
                                         "values",
                                         "exact",
                                         "prefix",
                                         "regex",
                                         "host",
                                         "hosts",
                                         "subset",
                                         "routes",
                                         "sectionName",
                                         "currentPodHash",
                                         "stableRS",
                                         "podTemplateHash",
                                         "activeSelector",
                                         "previewSelector",
                                         NULL};
    static const char *const matches[] = {"headers", "queryParams", NULL};
    return is_listed(parent, maps) || is_listed(key, fields) ||
           (str_eq(key, "value") && is_listed(parent, matches));
}

static bool
is_scalar(json_object *value)
{
    return !js_object(value, "") && !js_array(value, "");
}

static char *
wrong(const struct text *where, json_object *value, const char *wanted)
{
    AUTO_FREE char *quoted =
        str_quote(js_string(value, "") ? js_string(value, "") : js_dump(value));
    return xasprintf("%s should be %s, not %s", text_cstr(where) + 1, wanted,
                     is_scalar(value)      ? quoted
                     : js_array(value, "") ? "a list"
                                           : "a mapping");
}

/* As for kubectl, a key with nothing after it has the value "". */
static char *
conform_map(struct text *where, json_object *map)
{
    if (!js_object(map, "")) {
        return wrong(where, map, "a mapping");
    }
    JS_FOR_EACH_FIELD (field, map) {
        if (!field.value) {
            js_set_string(map, field.name, "");
        } else if (!is_scalar(field.value)) {
            AUTO_FREE char *key = str_quote(field.name);
            text_format(where, "[%s]", key);
            return wrong(where, field.value, "text (in quotes)");
        } else if (!js_string(field.value, "")) {
            js_set_string(map, field.name, js_dump(field.value));
        }
    }
    return NULL;
}

static char *
conform_number(const struct text *where, json_object *parent, const char *name, bool is_port)
{
    json_object *value = js_field(parent, name);
    int64_t number = js_int(value, "", INT64_MIN);
    scalar_int(js_string(value, ""), INT32_MIN, INT32_MAX, &number);
    if (number == INT64_MIN || (is_port && (number < 1 || number > 65535))) {
        return wrong(where, value, is_port ? "a number from 1 to 65535" : "a whole number");
    }
    js_set_int(parent, name, number);
    return NULL;
}

static char *
conform_field(struct text *where, json_object *parent, const char *name, enum shape shape)
{
    json_object *value = js_field(parent, name);
    const char *text = js_string(value, "") ? js_string(value, "") : js_dump(value);
    bool flag;
    int64_t time;
    switch (shape) {
    case SHAPE_TEXT:
        if (!is_scalar(value)) {
            return wrong(where, value, "text");
        }
        js_set_string(parent, name, text);
        return NULL;
    case SHAPE_TEXT_MAP:
        return conform_map(where, value);
    case SHAPE_LIST:
        return js_array(value, "") ? NULL : wrong(where, value, "a list");
    case SHAPE_NAMESPACE:
        return text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-")]
                   ? wrong(where, value, "made of a-z, 0-9 and -")
                   : NULL;
    case SHAPE_TIME:
        return scalar_time(text, &time) ? NULL
                                        : wrong(where, value, "a time like 2026-01-02T03:04:05Z");
    case SHAPE_BOOLEAN:
        if (!scalar_bool(text, &flag)) {
            return wrong(where, value, "true or false");
        }
        js_set_bool(parent, name, flag);
        return NULL;
    default:
        return conform_number(where, parent, name, shape == SHAPE_PORT);
    }
}

static char *follow(struct text *where, json_object *, const char *path, enum shape);

static char *
follow_items(struct text *where, json_object *list, const char *rest, enum shape shape)
{
    if (!js_array(list, "")) {
        return wrong(where, list, "a list");
    }
    size_t length = where->length;
    char *fault = NULL;
    for (size_t i = 0; !fault && i < js_length(list); i++) {
        where->length = length;
        text_format(where, "[%zu]", i);
        fault = js_at(list, i) ? follow(where, js_at(list, i), rest, shape) : NULL;
    }
    return fault;
}

/* Applies what is left of a rule's path to 'value', which stands at 'where'. */
static char *
follow(struct text *where, json_object *value, const char *path, enum shape shape)
{
    const char *rest = strchr(path, '.');
    if (str_starts(path, "[]")) {
        return follow_items(where, value, rest + 1, shape);
    }
    if (!js_object(value, "")) {
        return wrong(where, value, "a mapping");
    }

    AUTO_FREE char *step = xmemdup0(path, strcspn(path, "."));
    size_t length = where->length;
    char *fault = NULL;
    for (char *others = step, *name; !fault && (name = strsep(&others, "|"));) {
        json_object *field = js_field(value, name);
        if (field && !rest && shape == SHAPE_UNREAD) {
            js_unset(value, name);
        } else if (field) {
            where->length = length;
            text_format(where, ".%s", name);
            fault = rest ? follow(where, field, rest + 1, shape)
                         : conform_field(where, value, name, shape);
        }
    }
    return fault;
}

char *
conform_object(json_object *object)
{
    AUTO_TEXT struct text where = {0};
    char *fault = NULL;
    for (size_t i = 0; !fault && i < ARRAY_SIZE(rules); i++) {
        if (!rules[i].kind || js_is(object, "kind", rules[i].kind)) {
            text_clear(&where);
            fault = follow(&where, object, rules[i].path, rules[i].shape);
        }
    }
    return fault;
}

static void
mirror_addresses(json_object *slice, json_object *addresses, bool ready)
{
    JS_FOR_EACH (address, addresses) {
        json_object *endpoint = js_append_object(js_ensure_array(slice, "endpoints"));
        js_set(endpoint, "targetRef", json_object_get(js_get(address, "targetRef")));
        js_set_bool(js_ensure_object(endpoint, "conditions"), "ready", ready);
    }
}

json_object *
conform_endpoints(json_object *endpoints)
{
    json_object *slices = json_object_new_array();
    json_object *labels = js_get(endpoints, "metadata.labels");
    if (js_is(js_field(labels, "endpointslice.kubernetes.io/skip-mirror"), "", "true")) {
        return slices;
    }
    struct object_ref ref = object_ref_from_json(endpoints);
    JS_FOR_EACH (subset, js_array(endpoints, "subsets")) {
        json_object *slice = js_append_object(slices);
        js_set_string(slice, "apiVersion", "discovery.k8s.io/v1");
        js_set_string(slice, "kind", "EndpointSlice");
        json_object *metadata = js_ensure_object(slice, "metadata");
        js_set_string(metadata, "namespace", ref.ns);
        js_set_format(metadata, "name", "%s-mirror-%zu", ref.name, subset_index);
        js_set_string(js_ensure_object(metadata, "labels"), SLICE_SERVICE_LABEL, ref.name);
        js_set(slice, "ports", json_object_get(js_get(subset, "ports")));
        mirror_addresses(slice, js_get(subset, "addresses"), true);
        mirror_addresses(slice, js_get(subset, "notReadyAddresses"), false);
    }
    return slices;
}
