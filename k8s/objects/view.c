/* What all views share, and the small ones.  Pods are in view-pod.c. */
#include "k8s/objects/view.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* The identity and environment annotations may have any name, but are never long. */
#define ORIGINAL_POD CONSUL_KEY("original-pod")
#define SHORT_ANNOTATION 256

char *
object_key(const char *ns, const char *name)
{
    return str_empty(ns) ? xstrdup(str_or(name, "")) : xasprintf("%s/%s", ns, str_or(name, ""));
}

void
meta_parse(struct meta *meta, json_object *object, strmap_filter *labels,
           strmap_filter *annotations)
{
    json_object *metadata = js_object(object, "metadata");
    const char *ns = str_or(js_string(metadata, "namespace"), "");
    const char *name = str_or(js_string(metadata, "name"), "");
    const char *uid = str_or(js_string(metadata, "uid"), "");

    /* One allocation holds all five strings. */
    *meta = (struct meta){.deleting = js_string(metadata, "deletionTimestamp") != NULL};
    meta->key = xasprintf("%s%s%s%c%s%c%s%c%s", ns, *ns ? "/" : "", name, 0, ns, 0, uid, 0,
                          str_or(js_string(metadata, "resourceVersion"), ""));
    meta->name = meta->key + strlen(ns) + (*ns != '\0');
    meta->ns = meta->name + strlen(name) + 1;
    meta->uid = meta->ns + strlen(ns) + 1;
    meta->version = meta->uid + strlen(uid) + 1;

    scalar_time(js_string(metadata, "creationTimestamp"), &meta->created);
    strmap_from_json(&meta->labels, js_object(metadata, "labels"), labels);
    strmap_from_json(&meta->annotations, js_object(metadata, "annotations"), annotations);
}

void
meta_clear(struct meta *meta)
{
    free(meta->key);
    strmap_clear(&meta->labels);
    strmap_clear(&meta->annotations);
}

struct object_ref
meta_ref(const struct meta *meta, const char *api_version, const char *kind)
{
    return (struct object_ref){api_version, kind, meta->ns, meta->name, meta->uid};
}

int
meta_compare_age(const struct meta *a, const struct meta *b)
{
    return a->created != b->created ? (a->created < b->created ? -1 : 1) : strcmp(a->key, b->key);
}

static bool
is_ours(const char *key, const char *value UNUSED)
{
    return str_starts(key, CONSUL_KEY("")) || str_starts(key, "meshlet.io/");
}

bool
view_keeps_annotation(const char *key, const char *value)
{
    return !str_eq(key, ORIGINAL_POD) && (is_ours(key, value) || strlen(value) <= SHORT_ANNOTATION);
}

static int
port_number(json_object *object, const char *path)
{
    int64_t number = js_int(object, path, 0);
    return number > 0 && number <= 65535 ? (int) number : 0;
}

static struct named_port
view_named_port(json_object *port, const char *number_field)
{
    return (struct named_port){
        .name = xstrdup(str_or(js_string(port, "name"), "")),
        .number = port_number(port, number_field),
        .protocol = *str_or(js_string(port, "protocol"), "TCP"),
    };
}

static struct named_port *
view_named_ports(json_object *array, const char *number_field, size_t *count)
{
    *count = js_length(array);
    struct named_port *ports = *count ? xcalloc(*count, sizeof *ports) : NULL;
    for (size_t i = 0; i < *count; i++) {
        ports[i] = view_named_port(js_at(array, i), number_field);
    }
    return ports;
}

static void
view_free_ports(struct named_port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(ports[i].name);
    }
    free(ports);
}

static struct port_ref
view_port_ref(json_object *value)
{
    struct port_ref ref = {.number = port_number(value, "")};
    const char *string = js_string(value, "");
    if (!str_empty(string) && !scalar_port(string, &ref.number)) {
        ref.name = xstrdup(string);
    }
    return ref;
}

/* For a field that cannot name a port. */
static int
view_port_number(json_object *value)
{
    struct port_ref ref = view_port_ref(value);
    free(ref.name);
    return ref.number;
}

static void *
json_parse(json_object *object)
{
    js_unset(js_object(object, "metadata"), "managedFields");
    return json_object_get(object);
}

const struct view_class json_view = {json_parse, js_destroy};

static void *
service_parse(json_object *object)
{
    struct service *service = xcalloc(1, sizeof *service);
    meta_parse(&service->meta, object, is_ours, is_ours);

    json_object *spec = js_object(object, "spec");
    strmap_from_json(&service->selector, js_object(spec, "selector"), NULL);
    const char *ip = js_string(spec, "clusterIP");
    service->cluster_ip = str_empty(ip) || str_eq(ip, "None") ? NULL : xstrdup(ip);
    service->external_name = js_is(spec, "type", "ExternalName");
    service->publish_not_ready = js_bool(spec, "publishNotReadyAddresses", false);

    json_object *ports = js_array(spec, "ports");
    service->n_ports = js_length(ports);
    service->ports = service->n_ports ? xcalloc(service->n_ports, sizeof *service->ports) : NULL;
    for (size_t i = 0; i < service->n_ports; i++) {
        struct service_port *port = &service->ports[i];
        port->port = view_named_port(js_at(ports, i), "port");
        port->port.on_node = view_port_number(js_get(js_at(ports, i), "nodePort"));
        port->target = view_port_ref(js_get(js_at(ports, i), "targetPort"));
        port->app_protocol = xstrdup_or_null(js_string(js_at(ports, i), "appProtocol"));
        if (!port->target.name && !port->target.number) {
            port->target.number = port->port.number;
        }
    }
    return service;
}

static void
service_destroy(void *view)
{
    struct service *service = view;
    if (service) {
        meta_clear(&service->meta);
        strmap_clear(&service->selector);
        free(service->cluster_ip);
        for (size_t i = 0; i < service->n_ports; i++) {
            free(service->ports[i].port.name);
            free(service->ports[i].target.name);
            free(service->ports[i].app_protocol);
        }
        free(service->ports);
        free(service);
    }
}

const struct view_class service_view = {service_parse, service_destroy};

struct object_ref
service_ref(const struct service *service)
{
    return meta_ref(&service->meta, "v1", "Service");
}

static void *
namespace_parse(json_object *object)
{
    struct namespace_info *info = xcalloc(1, sizeof *info);
    meta_parse(&info->meta, object, NULL, view_keeps_annotation);
    return info;
}

static void
namespace_destroy(void *view)
{
    if (view) {
        meta_clear(view);
        free(view);
    }
}

const struct view_class namespace_view = {namespace_parse, namespace_destroy};

static void *
slice_parse(json_object *object)
{
    struct slice *slice = xcalloc(1, sizeof *slice);
    meta_parse(&slice->meta, object, NULL, is_ours);
    slice->service = strmap_get(&slice->meta.labels, SLICE_SERVICE_LABEL);
    const char *manager = strmap_get(&slice->meta.labels, SLICE_MANAGER_LABEL);
    slice->derived = str_eq(manager, SLICE_CONTROLLER) || str_eq(manager, SLICE_MESHLET);
    slice->ports = view_named_ports(js_array(object, "ports"), "port", &slice->n_ports);

    json_object *endpoints = js_array(object, "endpoints");
    JS_FOR_EACH (endpoint, endpoints) {
        json_object *target = js_object(endpoint, "targetRef");
        if (js_is(target, "kind", "Pod") && js_string(target, "name") &&
            str_eq(str_or(js_string(target, "namespace"), slice->meta.ns), slice->meta.ns)) {
            slice->entries = xgrow(slice->entries, slice->n_entries, sizeof *slice->entries);
            slice->entries[slice->n_entries++] = (struct slice_entry){
                .pod = xstrdup(js_string(target, "name")),
                .uid = xstrdup_or_null(str_or(js_string(target, "uid"), NULL)),
                .ready = js_bool(endpoint, "conditions.ready", true),
            };
        }
    }
    return slice;
}

static void
slice_destroy(void *view)
{
    struct slice *slice = view;
    if (slice) {
        meta_clear(&slice->meta);
        view_free_ports(slice->ports, slice->n_ports);
        for (size_t i = 0; i < slice->n_entries; i++) {
            free(slice->entries[i].pod);
            free(slice->entries[i].uid);
        }
        free(slice->entries);
        free(slice);
    }
}

const struct view_class slice_view = {slice_parse, slice_destroy};

/* A hostPort that is bound to another address is not open on 'host_ip'. */
static int
host_port(json_object *port, const char *host_ip)
{
    const char *bound = js_string(port, "hostIP");
    bool open = str_empty(bound) || str_eq(bound, "0.0.0.0") || str_eq(bound, "::") ||
                str_eq(bound, host_ip);
    return open ? view_port_number(js_get(port, "hostPort")) : 0;
}

static void
add_container(struct containers *containers, json_object *object, const char *host_ip)
{
    static const char *const probes[N_PROBES] = {
        [PROBE_LIVENESS] = "livenessProbe.httpGet",
        [PROBE_READINESS] = "readinessProbe.httpGet",
        [PROBE_STARTUP] = "startupProbe.httpGet",
    };

    containers->items = xgrow(containers->items, containers->count, sizeof *containers->items);
    struct container *container = &containers->items[containers->count++];
    container->name = xstrdup(str_or(js_string(object, "name"), ""));
    container->ports =
        view_named_ports(js_array(object, "ports"), "containerPort", &container->n_ports);
    JS_FOR_EACH (port, js_array(object, "ports")) {
        container->ports[port_index].on_node = host_port(port, host_ip);
    }
    for (size_t i = 0; i < N_PROBES; i++) {
        json_object *get = js_object(object, probes[i]);
        if (get) {
            container->probes[i].path = xstrdup(str_or(js_string(get, "path"), "/"));
            container->probes[i].port = view_port_ref(js_get(get, "port"));
        }
    }
}

static void
containers_parse(struct containers *containers, json_object *spec, const char *host_ip)
{
    JS_FOR_EACH (container, js_array(spec, "containers")) {
        add_container(containers, container, host_ip);
    }
    JS_FOR_EACH (container, js_array(spec, "initContainers")) {
        if (js_is(container, "restartPolicy", "Always")) {
            add_container(containers, container, host_ip);
        }
    }
}

static void
containers_clear(struct containers *containers)
{
    for (size_t i = 0; i < containers->count; i++) {
        struct container *container = &containers->items[i];
        free(container->name);
        view_free_ports(container->ports, container->n_ports);
        for (size_t j = 0; j < N_PROBES; j++) {
            free(container->probes[j].path);
            free(container->probes[j].port.name);
        }
    }
    free(containers->items);
}

int
container_port(const struct container *container, const char *name, char protocol)
{
    for (size_t i = 0; !str_empty(name) && i < container->n_ports; i++) {
        const struct named_port *port = &container->ports[i];
        if (str_eq(port->name, name) && (!protocol || port->protocol == protocol)) {
            return port->number;
        }
    }
    return 0;
}

int
containers_port(const struct containers *containers, const char *name, char protocol)
{
    int number = 0;
    for (size_t i = 0; !number && i < containers->count; i++) {
        number = container_port(&containers->items[i], name, protocol);
    }
    return number;
}

static bool
redirects_traffic(json_object *spec)
{
    JS_FOR_EACH (container, js_array(spec, "initContainers")) {
        JS_FOR_EACH (word, js_array(container, "command")) {
            if (strstr(str_or(js_string(word, ""), ""), "redirect-traffic")) {
                return true;
            }
        }
    }
    return false;
}

static void
parse_original(struct pod *pod, const char *text)
{
    AUTO_JSON json_object *original = js_parse(text, strlen(text), &pod->original_error);
    if (original && !js_object(original, "")) {
        pod->original_error = xstrdup("it is not a JSON object");
    }
    if (pod->original_error) {
        AUTO_FREE char *quoted = str_quote(text);
        xreplace(&pod->original_error, xasprintf("%s: %s", quoted, pod->original_error));
    }
    pod->has_original = true;
    containers_parse(&pod->original, js_object(original, "spec"), NULL);
}

static bool
is_true(json_object *conditions, const char *type)
{
    return js_is(js_find(conditions, "type", type), "status", "True");
}

static int64_t
transition_time(json_object *condition)
{
    int64_t time;
    return scalar_time(js_string(condition, "lastTransitionTime"), &time) ? time : 0;
}

static void
parse_readiness(struct pod *pod, json_object *gates, json_object *conditions)
{
    pod->ready = pod->ready_but_for_gate = is_true(conditions, "Ready");
    if (!js_find(gates, "conditionType", GATE_CONDITION)) {
        return;
    }
    json_object *ours = js_find(conditions, "type", GATE_CONDITION);
    pod->gate = (struct pod_gate){
        .listed = true,
        .open = js_is(ours, "status", "True"),
        .reason = xstrdup_or_null(js_string(ours, "reason")),
        .message = xstrdup_or_null(js_string(ours, "message")),
        .since = transition_time(ours),
    };

    bool rest = is_true(conditions, "ContainersReady");
    JS_FOR_EACH (gate, gates) {
        const char *type = js_string(gate, "conditionType");
        rest &= str_eq(type, GATE_CONDITION) || is_true(conditions, type);
    }

    /* When a kubelet is lost, the node controller takes back Ready and nothing else. */
    int64_t since =
        MAX(pod->gate.since, transition_time(js_find(conditions, "type", "ContainersReady")));
    bool taken_back =
        pod->gate.open && since && transition_time(js_find(conditions, "type", "Ready")) > since;
    pod->ready_but_for_gate |= rest && !taken_back;
}

static void *
pod_parse(json_object *object)
{
    struct pod *pod = xcalloc(1, sizeof *pod);
    meta_parse(&pod->meta, object, NULL, view_keeps_annotation);

    json_object *spec = js_object(object, "spec");
    pod->node = xstrdup(str_or(js_string(spec, "nodeName"), ""));
    pod->redirects_traffic = redirects_traffic(spec);
    containers_parse(&pod->containers, spec, js_string(object, "status.hostIP"));

    json_object *status = js_object(object, "status");
    pod->ip = xstrdup_or_null(str_or(js_string(status, "podIP"), NULL));
    pod->host_ip = xstrdup_or_null(str_or(js_string(status, "hostIP"), NULL));
    parse_readiness(pod, js_array(spec, "readinessGates"), js_array(status, "conditions"));
    pod->finished = js_is(status, "phase", "Succeeded") || js_is(status, "phase", "Failed");

    JS_FOR_EACH (owner, js_array(object, "metadata.ownerReferences")) {
        if (js_bool(owner, "controller", false) && js_is(owner, "kind", "ReplicaSet")) {
            xreplace(&pod->replica_set, xstrdup_or_null(js_string(owner, "name")));
        }
    }

    json_object *annotations = js_object(object, "metadata.annotations");
    const char *original = js_string(js_field(annotations, ORIGINAL_POD), "");
    if (original) {
        parse_original(pod, original);
    }
    return pod;
}

static void
pod_destroy(void *view)
{
    struct pod *pod = view;
    if (pod) {
        meta_clear(&pod->meta);
        free(pod->node);
        free(pod->ip);
        free(pod->host_ip);
        free(pod->replica_set);
        free(pod->gate.reason);
        free(pod->gate.message);
        containers_clear(&pod->containers);
        containers_clear(&pod->original);
        free(pod->original_error);
        free(pod);
    }
}

const struct view_class pod_view = {pod_parse, pod_destroy};

struct object_ref
pod_ref(const struct pod *pod)
{
    return meta_ref(&pod->meta, "v1", "Pod");
}

bool
pod_is_addressable(const struct pod *pod)
{
    return pod->ip && !pod->finished;
}
