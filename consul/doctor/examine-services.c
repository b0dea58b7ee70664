#include "consul/doctor/examine-services.h"

#include <string.h>

#include "consul/registration/plain.h"
#include "consul/sync/world.h"
#include "k8s/gateway/view.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define ABSENT_LABEL 64 /* As a distance: further than any misspelt value. */

static size_t
distance(const struct strmap *selector, const struct pod *pod)
{
    size_t sum = 0;
    for (const struct strpair *pair = selector->pairs; pair < selector->pairs + selector->count;
         pair++) {
        const char *value = strmap_get(&pod->meta.labels, pair->key);
        sum += value ? str_distance(value, pair->value) : ABSENT_LABEL;
    }
    return sum;
}

/* Appends the pod that the selector was most likely meant for, if any has one of its keys. */
static void
put_nearest(struct text *out, const struct snapshot *snapshot, const struct service *service)
{
    const struct strmap *selector = &service->selector;
    const struct pod *nearest = NULL;
    size_t least = selector->count * ABSENT_LABEL;
    DICT_FOR_EACH (entry, node_cache_pods_in(snapshot->cache, service->meta.ns)) {
        const struct pod *pod = entry->value;
        size_t how_far = pod->finished ? SIZE_MAX : distance(selector, pod);
        if (how_far < least) {
            nearest = pod;
            least = how_far;
        }
    }
    const char *joint = NULL;
    for (size_t i = 0; nearest && i < selector->count; i++) {
        const char *key = selector->pairs[i].key, *value = strmap_get(&nearest->meta.labels, key);
        if (!value || !str_eq(value, selector->pairs[i].value)) {
            text_format(out, "%s%s%s %s%s%s%s", joint ? "" : "the nearest is ",
                        joint ? "" : nearest->meta.name, str_or(joint, ", which has"),
                        value ? "" : "no label ", key, value ? "=" : "", str_or(value, ""));
            joint = " and";
        }
    }
}

static void
examine_selector(const struct snapshot *snapshot, struct symptoms *symptoms,
                 const struct service *service)
{
    AUTO_TEXT struct text selector = {0};
    for (size_t i = 0; i < service->selector.count; i++) {
        const struct strpair *pair = &service->selector.pairs[i];
        text_format(&selector, "%s%s=%s", i ? "," : "", pair->key, pair->value);
    }
    struct symptom *symptom =
        symptoms_add(symptoms, service_ref(service), REASON_SELECTOR_MATCHES_NOTHING,
                     "its selector %s matches no pod", selector.data);
    symptom->passing = true;

    AUTO_TEXT struct text nearest = {0};
    put_nearest(&nearest, snapshot, service);
    if (nearest.length) {
        xreplace(&symptom->message, xasprintf("%s; %s", symptom->message, nearest.data));
    }
}

/* With sync.plain=all, a Service without pods has asked for nothing. */
static void
examine_service(const struct snapshot *snapshot, struct symptoms *symptoms,
                const struct pod_tally *tally, const struct service *service)
{
    const struct meta *meta = &service->meta;
    struct sync_world world = {.options = snapshot_options(snapshot, NULL)};
    bool opted_in = scalar_is_true(strmap_get(&meta->annotations, PLAIN_SYNC_KEY)) &&
                    !registration_ignores(service) && world_in_scope(&world, meta->ns, false);
    bool asked = snapshot->spec.service
                     ? str_eq(meta->name, snapshot->spec.service) &&
                           (opted_in || !strmap_get(&meta->annotations, IMPORT_ANNOTATION))
                     : opted_in;
    if (!asked || meta->deleting) {
        return;
    }

    if (service->external_name) {
        symptoms_add(symptoms, service_ref(service), REASON_EXTERNAL_NAME,
                     "it is of type ExternalName, and meshlet registers only pods");
    } else if (dict_has(&tally->selecting, meta->key) ||
               snapshot_is_unknown(snapshot, meta->ns, NULL, meta->name)) {
        return;
    } else if (service->selector.count) {
        examine_selector(snapshot, symptoms, service);
    } else {
        const struct slice_count *outside = dict_get(&snapshot->slice_counts, meta->key);
        symptoms_add(
            symptoms, service_ref(service), REASON_NO_POD_ENDPOINTS, "it has no selector, and %s",
            outside && outside->all
                ? "its EndpointSlices list only outside addresses, which are not registered"
                : "no EndpointSlice of it lists a running pod")
            ->passing = true;
    }
}

char *
examine_usual_name(const struct snapshot *snapshot, const char *ns, const char *name, char **key)
{
    const struct sync_options *options = snapshot_options(snapshot, NULL);
    const struct service *service = node_cache_service(snapshot->cache, ns, name);
    const struct strmap *annotations = service ? &service->meta.annotations : NULL;
    AUTO_FREE char *given =
        xstrdup(str_or(strmap_get(annotations, IMPORT_ANNOTATION),
                       str_or(strmap_get(annotations, CONSUL_KEY("service-name")), "")));
    char *usual = xstrdup(str_or(str_trim(given), name));
    AUTO_FREE char *consul_ns = registration_consul_namespace(options, ns);
    *key = catalog_copy_key(consul_ns, usual);
    return usual;
}

static bool
may_have_instances(const struct snapshot *snapshot, const struct pod_tally *tally,
                   const struct service *service)
{
    AUTO_FREE char *key = NULL;
    free(examine_usual_name(snapshot, service->meta.ns, service->meta.name, &key));
    return dict_has(&tally->registered, service->meta.key) ||
           snapshot_is_unknown(snapshot, service->meta.ns, NULL, service->meta.name) ||
           dict_has(catalog_copy_names(snapshot->catalog), key) ||
           catalog_copy_hides(snapshot->catalog, key);
}

/* The route's own status tells of a Service that does not exist. */
static void
examine_backend(const struct snapshot *snapshot, struct symptoms *symptoms,
                const struct pod_tally *tally, json_object *route, const char *key)
{
    AUTO_FREE char *ns = xmemdup0(key, strcspn(key, "/"));
    const char *name = str_after(key + strlen(ns), "/");
    const struct service *service = node_cache_service(snapshot->cache, ns, name);
    if (!service || !snapshot_covers(snapshot, ns) ||
        !str_eq(name, str_or(snapshot->spec.service, name)) ||
        may_have_instances(snapshot, tally, service)) {
        return;
    }
    struct symptom *symptom = symptoms_add(
        symptoms, object_ref_from_json(route), REASON_ROUTE_TO_NOTHING,
        "its backend %s has no instance in Consul, so its share of requests fails", key);
    symptom->passing = true;
    xreplace(&symptom->ns, STEAL(ns));
}

static void
examine_verdict(const struct snapshot *snapshot, struct symptoms *symptoms, json_object *route)
{
    struct object_ref ref = object_ref_from_json(route);
    const struct namespace_info *ns = node_cache_namespace(snapshot->cache, ref.ns);
    bool unanswered = !js_bool(route, "ours", false) && js_length(js_array(route, "parents")) &&
                      ns && str_eq(strmap_get(&ns->meta.labels, ROUTES_LABEL), "true");
    if (unanswered || js_bool(route, "stale", false)) {
        symptoms_add(symptoms, ref, REASON_STATUS_STALE, "%s",
                     unanswered ? "it has no status" : "its status is of an older version")
            ->passing = true;
    }
    AUTO_FREE char *object = xasprintf("HTTPRoute/%s/%s", ref.ns, ref.name);
    JS_FOR_EACH (fault, js_array(route, "faults")) {
        struct symptom *symptom = symptoms_add_reported(
            symptoms, object, js_string(fault, "reason"), js_string(fault, "message"));
        if (symptom) {
            symptom->passing = true;
        }
    }
}

void
examine_services(const struct snapshot *snapshot, struct symptoms *symptoms,
                 const struct pod_tally *tally)
{
    DICT_FOR_EACH (entry, &snapshot->services) {
        const struct service *service = entry->value;
        if (snapshot_can_plan(snapshot) && snapshot_covers(snapshot, service->meta.ns)) {
            examine_service(snapshot, symptoms, tally, service);
        }
    }
    DICT_FOR_EACH (entry, &snapshot->objects[SNAPSHOT_ROUTES]) {
        json_object *route = entry->value;
        if (snapshot_covers(snapshot, js_string(route, "metadata.namespace"))) {
            examine_verdict(snapshot, symptoms, route);
        }
        bool in_force = js_bool(route, "ours", false) &&
                        !js_find(js_array(route, "faults"), "type", "Accepted");
        JS_FOR_EACH (backend, js_array(route, "backends")) {
            if (in_force && snapshot->catalog && snapshot_can_plan(snapshot)) {
                examine_backend(snapshot, symptoms, tally, route, js_string(backend, ""));
            }
        }
    }
}
