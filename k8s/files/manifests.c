#include "k8s/files/manifests.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "k8s/files/conform.h"
#include "k8s/json/js.h"
#include "k8s/objects/view.h"
#include "k8s/util/text.h"
#include "k8s/yaml/yaml.h"

/* Bounds memory at about 1 GiB, which is some 50,000 pods.  A mapping costs json-c as much as
 * twelve scalars do. */
#define MAX_VALUES 16000000
#define MAPPING_VALUES 12
#define MAX_SKIPPED_KINDS 12
#define MAX_WARNINGS 20
#define KIND_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-"

static const struct kind {
    const char *name;
    const char *api_version; /* Any version of the same group will do. */
    bool cluster_scoped;
} kinds[] = {
    {"Namespace", "v1", true},
    {"Pod", "v1", false},
    {"Service", "v1", false},
    {"Endpoints", "v1", false},
    {"EndpointSlice", "discovery.k8s.io/v1", false},
    {"Deployment", "apps/v1", false},
    {"ReplicaSet", "apps/v1", false},
    {"StatefulSet", "apps/v1", false},
    {"DaemonSet", "apps/v1", false},
    {"ReplicationController", "v1", false},
    {"Job", "batch/v1", false},
    {"CronJob", "batch/v1", false},
    {"Rollout", "argoproj.io/v1alpha1", false},
    {"TrafficIntent", "meshlet.io/v1alpha1", false},
    {"VirtualService", "networking.istio.io/v1", false},
    {"DestinationRule", "networking.istio.io/v1", false},
    {"GatewayClass", "gateway.networking.k8s.io/v1", true},
    {"Gateway", "gateway.networking.k8s.io/v1", false},
    {"HTTPRoute", "gateway.networking.k8s.io/v1", false},
    {"ReferenceGrant", "gateway.networking.k8s.io/v1beta1", false},
    {"ReferencePolicy", "gateway.networking.k8s.io/v1alpha2", false},
};

/* The state of one text.  The API's own lists leave the kind out of their items, and may give it
 * only after them, so such items wait for the end of their document. */
struct manifest_reading {
    struct manifests *manifests;
    const char *source;
    struct waiting {
        json_object *item;
        size_t line;
    } * waiting;
    size_t n_waiting;
    size_t fault_line; /* Of the waiting item at fault, or 0. */
};

static size_t
group_length(const char *api_version)
{
    const char *slash = strchr(api_version, '/');
    return slash ? (size_t) (slash - api_version) : 0;
}

/* The group matters: Knative has a Service, and Istio a Gateway. */
static const struct kind *
find_kind(const char *name, const char *api_version)
{
    for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
        const char *given = str_or(api_version, kind->api_version);
        size_t length = group_length(kind->api_version);
        if (strcasecmp(name, kind->name) == 0 && group_length(given) == length &&
            memcmp(given, kind->api_version, length) == 0) {
            return kind;
        }
    }
    return NULL;
}

static size_t
count_values(json_object *value)
{
    size_t count = js_object(value, "") ? MAPPING_VALUES : 1;
    JS_FOR_EACH_FIELD (field, value) {
        count += count_values(field.value);
    }
    JS_FOR_EACH (item, value) {
        count += count_values(item);
    }
    return count;
}

static char *
charge(struct manifests *manifests, json_object *object)
{
    manifests->n_values += count_values(object);
    return manifests->n_values > MAX_VALUES
               ? xstrdup("there is more here than can be held at once; plan fewer objects")
               : NULL;
}

static char *
key_of(json_object *object)
{
    struct object_ref ref = object_ref_from_json(object);
    AUTO_FREE char *key = object_key(ref.ns, ref.name);
    return xasprintf("%s %s", str_or(ref.kind, ""), key);
}

static char *
keep(struct manifests *manifests, json_object *object)
{
    AUTO_FREE char *key = key_of(object);
    json_object_put(dict_put(&manifests->objects, key, json_object_get(object)));
    return charge(manifests, object);
}

static void
skip(struct manifests *manifests, const char *kind)
{
    manifests->n_skipped++;
    if (manifests->skipped_kinds.count < MAX_SKIPPED_KINDS) {
        strlist_add_new(&manifests->skipped_kinds, kind);
    }
}

/* Fills in what kubectl or the API server would. */
static void
add_defaults(json_object *object, const struct kind *kind)
{
    json_object *metadata = js_object(object, "metadata");
    if (str_empty(js_string(object, "apiVersion"))) {
        js_set_string(object, "apiVersion", kind->api_version);
    }
    if (kind->cluster_scoped) {
        js_unset(metadata, "namespace");
    } else if (str_empty(js_string(metadata, "namespace"))) {
        js_set_string(metadata, "namespace", "default");
    }

    if (str_eq(kind->name, "Namespace")) {
        js_set_string(js_ensure_object(metadata, "labels"), "kubernetes.io/metadata.name",
                      js_string(metadata, "name"));
    } else if (str_eq(kind->name, "Pod") && str_empty(js_string(metadata, "uid"))) {
        AUTO_FREE char *key = key_of(object);
        js_set_format(metadata, "uid", "planned-%016" PRIx64, hash_string(HASH_BASIS, key));
    }
}

static char *
add_known(struct manifests *manifests, json_object *object, const struct kind *kind)
{
    json_object *metadata = js_object(object, "metadata");
    if (str_empty(js_string(metadata, "name"))) {
        const char *prefix = js_string(metadata, "generateName");
        if (str_empty(prefix)) {
            return xasprintf("this %s has no metadata.name", kind->name);
        }
        js_set_format(metadata, "name", "%sxxxxx", prefix);
    }
    js_set_string(object, "kind", kind->name);
    AUTO_FREE char *fault = conform_object(object);
    if (fault) {
        AUTO_FREE char *name = str_quote(js_string(metadata, "name"));
        return xasprintf("%s %s: %s", kind->name, name, fault);
    }
    add_defaults(object, kind);
    if (!str_eq(kind->name, "Endpoints")) {
        return keep(manifests, object);
    }

    AUTO_JSON json_object *slices = conform_endpoints(object);
    for (size_t i = 0; !fault && i < js_length(slices); i++) {
        fault = keep(manifests, js_at(slices, i));
    }
    return STEAL(fault);
}

static char *
not_an_object(json_object *value)
{
    if (js_object(value, "")) {
        return xstrdup("this object has no kind; Kubernetes objects are wanted");
    }
    AUTO_FREE char *quoted = str_quote(str_or(js_string(value, ""), js_dump(value)));
    return xasprintf("%s is not a Kubernetes object, which is a mapping with a kind%s", quoted,
                     strstr(quoted, "\xc2\xa0")   ? "; it has a no-break space"
                     : str_starts(quoted, "\"//") ? "; JSON has no comments"
                                                  : "");
}

/* An item of a FooList is a Foo. */
static void
inherit_kind(json_object *item, json_object *list)
{
    const char *kind = js_string(list, "kind");
    if (js_object(item, "") && !js_string(item, "kind") && str_ends(kind, "List")) {
        js_set_format(item, "kind", "%.*s", (int) (strlen(kind) - strlen("List")), kind);
        js_set_nonempty(item, "apiVersion", js_string(list, "apiVersion"));
    }
}

static char *
add_object(struct manifests *manifests, json_object *object)
{
    const char *name = js_string(object, "kind");
    if (str_empty(name)) {
        return not_an_object(object);
    }
    if (name[strspn(name, KIND_ALPHABET)]) {
        AUTO_FREE char *quoted = str_quote(name);
        return xasprintf("the kind %s should be ASCII letters and digits", quoted);
    }
    manifests->n_read++;
    const struct kind *kind = find_kind(name, js_string(object, "apiVersion"));
    if (kind) {
        return add_known(manifests, object, kind);
    }
    if (!str_ends(name, "List")) {
        skip(manifests, name);
        return NULL;
    }
    if (js_get(object, "items") && !js_array(object, "items")) {
        return xstrdup("the items of this List are not a list");
    }
    JS_FOR_EACH (item, js_array(object, "items")) {
        inherit_kind(item, object);
        char *fault = item ? add_object(manifests, item) : NULL;
        if (fault) {
            return fault;
        }
    }
    return NULL;
}

static char *
take_item(void *aux, json_object *item, size_t line)
{
    struct manifest_reading *reading = aux;
    if (js_string(item, "kind")) {
        return add_object(reading->manifests, item);
    }
    reading->waiting = xgrow(reading->waiting, reading->n_waiting, sizeof *reading->waiting);
    reading->waiting[reading->n_waiting++] = (struct waiting){json_object_get(item), line};
    return charge(reading->manifests, item);
}

static void
drop_waiting(struct manifest_reading *reading)
{
    for (size_t i = 0; i < reading->n_waiting; i++) {
        json_object_put(reading->waiting[i].item);
    }
    free(STEAL(reading->waiting));
    reading->n_waiting = 0;
}

/* A template whose condition is false may render as {}, and Helm says on the same stream which
 * chart it has pulled. */
static bool
is_noise(json_object *document)
{
    JS_FOR_EACH_FIELD (field, document) {
        if (!str_eq(field.name, "Pulled") && !str_eq(field.name, "Digest")) {
            return false;
        }
    }
    return js_object(document, "") != NULL;
}

static char *
take_document(void *aux, json_object *document, size_t line UNUSED)
{
    struct manifest_reading *reading = aux;
    bool is_array = js_array(document, "") != NULL;
    bool is_list = is_array || str_ends(js_string(document, "kind"), "List");
    for (size_t i = 0; i < reading->n_waiting; i++) {
        json_object *item = reading->waiting[i].item;
        reading->manifests->n_values -= count_values(item);
        inherit_kind(item, document);
        char *fault = is_list ? add_object(reading->manifests, item) : NULL;
        if (fault) {
            reading->fault_line = reading->waiting[i].line;
            return fault;
        }
    }
    drop_waiting(reading);

    return is_array || is_noise(document) ? NULL : add_object(reading->manifests, document);
}

static void
take_warning(void *aux, size_t line, const char *what)
{
    struct manifest_reading *reading = aux;
    if (reading->manifests->warnings.count < MAX_WARNINGS) {
        strlist_take(&reading->manifests->warnings,
                     xasprintf("%s:%zu: %s", reading->source, line, what));
    }
}

char *
manifests_add(struct manifests *manifests, const char *source, const char *text, size_t length)
{
    struct manifest_reading reading = {.manifests = manifests, .source = source};
    struct yaml_handler handler = {take_document, take_item, conform_field_is_text, take_warning,
                                   &reading};
    struct yaml_fault fault;
    bool ok = yaml_read(text, length, &handler, &fault);
    drop_waiting(&reading);
    if (ok) {
        return NULL;
    }
    AUTO_FREE char *cause = fault.cause;
    return xasprintf("%s:%zu: %s", source, reading.fault_line ? reading.fault_line : fault.line,
                     cause);
}

json_object *
manifests_to_array(const struct manifests *manifests)
{
    AUTO_STRLIST struct strlist keys = {0};
    dict_keys(&manifests->objects, &keys);
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < keys.count; i++) {
        js_append(array, json_object_get(dict_get(&manifests->objects, keys.items[i])));
    }
    return array;
}

json_object *
manifests_find(const struct manifests *manifests, json_object *like)
{
    AUTO_FREE char *key = key_of(like);
    return dict_get(&manifests->objects, key);
}

void
manifests_clear(struct manifests *manifests)
{
    dict_clear(&manifests->objects, js_destroy);
    strlist_clear(&manifests->skipped_kinds);
    strlist_clear(&manifests->warnings);
    *manifests = (struct manifests){0};
}
