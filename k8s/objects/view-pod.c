#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/objects/view-parts.h"
#include "k8s/objects/view.h"
#include "k8s/util/text.h"

static void
add_container(struct containers *containers, json_object *object)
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
    for (size_t i = 0; i < N_PROBES; i++) {
        json_object *get = js_object(object, probes[i]);
        if (get) {
            container->probes[i].path = xstrdup(str_or(js_string(get, "path"), "/"));
            container->probes[i].port = view_port_ref(js_get(get, "port"));
        }
    }
}

static void
containers_parse(struct containers *containers, json_object *spec)
{
    JS_FOR_EACH (container, js_array(spec, "containers")) {
        add_container(containers, container);
    }
    JS_FOR_EACH (container, js_array(spec, "initContainers")) {
        if (js_is(container, "restartPolicy", "Always")) {
            add_container(containers, container);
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
    containers_parse(&pod->original, js_object(original, "spec"));
}

static void *
pod_parse(json_object *object)
{
    struct pod *pod = xcalloc(1, sizeof *pod);
    meta_parse(&pod->meta, object, NULL, view_keeps_annotation);

    json_object *spec = js_object(object, "spec");
    pod->node = xstrdup(str_or(js_string(spec, "nodeName"), ""));
    pod->redirects_traffic = redirects_traffic(spec);
    containers_parse(&pod->containers, spec);

    json_object *status = js_object(object, "status");
    pod->ip = xstrdup_or_null(str_or(js_string(status, "podIP"), NULL));
    pod->ready = js_is(js_find(js_array(status, "conditions"), "type", "Ready"), "status", "True");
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
        free(pod->replica_set);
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
