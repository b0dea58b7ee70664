/* Transparent proxy: the Service's virtual address, and the probes that Envoy lets through. */
#include "consul/registration/builder.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define TPROXY_KEY CONSUL_KEY("transparent-proxy")
#define ORIGINAL_KEY CONSUL_KEY("original-pod")

static const char *const probe_names[N_PROBES] = {
    [PROBE_LIVENESS] = "liveness",
    [PROBE_READINESS] = "readiness",
    [PROBE_STARTUP] = "startup",
};

/* Returns what turns it on, for messages, or NULL if it is off. */
static const char *
enabled_by(struct registration_builder *builder)
{
    if (builder_get(builder, TPROXY_KEY)) {
        return builder_bool(builder, TPROXY_KEY, false) ? "the annotation " TPROXY_KEY : NULL;
    }
    if (builder->ns_unknown) {
        builder_fail(builder, "NamespaceUnreadable",
                     "its Namespace is too large to read, and may have the label " TPROXY_KEY
                     "; shrink it, or give the pod the annotation of that name");
        return NULL;
    }
    const char *label = builder->ns ? strmap_get(&builder->ns->meta.labels, TPROXY_KEY) : NULL;
    if (!str_empty(label)) {
        const char *source = "the Namespace's label " TPROXY_KEY;
        return builder_parse_bool(builder, source, label, false) ? source : NULL;
    }
    if (builder->options->transparent_proxy != TPROXY_AUTO) {
        return builder->options->transparent_proxy == TPROXY_ON ? "mesh.transparent_proxy" : NULL;
    }
    bool injected = str_eq(builder_get(builder, CONSUL_KEY("transparent-proxy-status")), "enabled");
    return injected || builder->pod->redirects_traffic ? "the injector" : NULL;
}

static void
add_virtual_address(const struct registration_builder *builder, struct registration *registration,
                    int port)
{
    const struct service *service = builder->endpoint->service;
    int virtual_port = 0;
    for (size_t i = 0; port && !virtual_port && i < service->n_ports; i++) {
        if (builder->endpoint->ports[i] == port) {
            virtual_port = service->ports[i].port.number;
        }
    }
    json_object *addresses = js_ensure_object(registration->service, "TaggedAddresses");
    json_object *address = js_ensure_object(addresses, "virtual");
    js_set_string(address, "Address", service->cluster_ip);
    js_set_int(address, "Port", virtual_port);
    js_set(registration->proxy, "TaggedAddresses", json_object_get(addresses));
}

static int
probe_port(struct registration_builder *builder, const struct container *container,
           enum probe_kind kind, const char *where)
{
    const struct port_ref *ref = &container->probes[kind].port;
    int port = ref->name ? container_port(container, ref->name, 0) : ref->number;
    if (!port) {
        AUTO_FREE char *quoted = str_quote(str_or(ref->name, ""));
        AUTO_FREE char *name = str_quote(container->name);
        builder_fail(
            builder, "InvalidProbe",
            "%s: the port %s of the %s probe of container %s is neither the name of one of "
            "its ports nor a number from 1 to 65535",
            where, quoted, probe_names[kind], name);
    }
    return port;
}

static void
add_path(struct registration_builder *builder, json_object *proxy, int listener, int local,
         const char *path)
{
    json_object *paths = js_ensure_array(js_ensure_object(proxy, "Expose"), "Paths");
    JS_FOR_EACH (earlier, paths) {
        if (js_int(earlier, "ListenerPort", 0) == listener) {
            builder_fail(builder, "InvalidProbe",
                         "two probes use port %d, and Consul wants a listener for each; if the "
                         "injector did not rewrite them, set " TPROXY_KEY
                         "-overwrite-probes to false",
                         listener);
        } else if (js_is(earlier, "Path", path)) {
            AUTO_FREE char *quoted = str_quote(path);
            AUTO_FREE char *what = xasprintf("exposing two probes with the path %s", quoted);
            builder_require(builder, CONSUL_REPEATED_EXPOSE_PATHS, what);
        }
    }
    json_object *item = js_append_object(paths);
    js_set_int(item, "ListenerPort", listener);
    js_set_int(item, "LocalPathPort", local);
    js_set_string(item, "Path", path);
}

static const struct container *
find_container(const struct containers *containers, const char *name)
{
    for (size_t i = 0; i < containers->count; i++) {
        if (str_eq(containers->items[i].name, name)) {
            return &containers->items[i];
        }
    }
    return NULL;
}

/* A container or a probe that the original lacks was added later, and so was not rewritten. */
static void
expose_probes(struct registration_builder *builder, json_object *proxy)
{
    const struct pod *pod = builder->pod;
    for (size_t i = 0; i < pod->containers.count; i++) {
        const struct container *container = &pod->containers.items[i];
        const struct container *original = find_container(&pod->original, container->name);
        for (enum probe_kind kind = 0; original && kind < N_PROBES; kind++) {
            if (!container->probes[kind].path || !original->probes[kind].path) {
                continue;
            }
            int listener = probe_port(builder, container, kind, "spec.containers");
            int local = probe_port(builder, original, kind, ORIGINAL_KEY);
            if (listener && local) {
                add_path(builder, proxy, listener, local, container->probes[kind].path);
            }
        }
    }
}

void
tproxy_apply(struct registration_builder *builder, struct registration *registration, int port)
{
    /* A malformed annotation that has no effect on this pod is reported, but stops nothing. */
    struct registration_builder unused = *builder;
    const char *cause = enabled_by(builder);
    bool overwrite = builder_bool(cause ? builder : &unused, TPROXY_KEY "-overwrite-probes",
                                  builder->options->overwrite_probes);
    if (builder->pod->original_error) {
        builder_fail(cause && overwrite ? builder : &unused, "InvalidOriginalPod",
                     ORIGINAL_KEY ": %s; it should be the pod as it was before injection",
                     builder->pod->original_error);
    }
    if (!cause) {
        return;
    }

    json_object *proxy = js_object(registration->proxy, "Proxy");
    if (builder->endpoint->service->cluster_ip) {
        AUTO_FREE char *what = xasprintf("transparent proxy, turned on by %s,", cause);
        builder_require(builder, CONSUL_TRANSPARENT_PROXY, what);
        js_set_string(proxy, "Mode", "transparent");
        add_virtual_address(builder, registration, port);
    }
    if (overwrite) {
        expose_probes(builder, proxy);
    }
}
