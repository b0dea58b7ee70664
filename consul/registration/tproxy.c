#include "consul/registration/tproxy.h"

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
enabled_by(const struct registration_input *input, struct reader *reader)
{
    if (reader_get(reader, TPROXY_KEY)) {
        return reader_bool(reader, TPROXY_KEY, false) ? "the annotation " TPROXY_KEY : NULL;
    }
    if (input->ns_unknown) {
        reader_fail(reader, REASON_NAMESPACE_UNREADABLE,
                    "its Namespace is too large to read, and may have the label " TPROXY_KEY
                    "; shrink it, or give the pod the annotation of that name");
        return NULL;
    }
    const char *label = input->ns ? strmap_get(&input->ns->meta.labels, TPROXY_KEY) : NULL;
    if (!str_empty(label)) {
        const char *source = "the Namespace's label " TPROXY_KEY;
        return reader_parse_bool(reader, source, label, false) ? source : NULL;
    }
    if (input->options->transparent_proxy != TPROXY_AUTO) {
        return input->options->transparent_proxy == TPROXY_ON ? "mesh.transparent_proxy" : NULL;
    }
    bool injected = str_eq(reader_get(reader, CONSUL_KEY("transparent-proxy-status")), "enabled");
    return injected || input->pod->redirects_traffic ? "the injector" : NULL;
}

static void
add_virtual_address(struct registration *registration, const struct endpoint *addressed)
{
    const struct service *service = addressed->service;
    int port = registration->service->port, virtual_port = 0;
    for (size_t i = 0; port && !virtual_port && i < service->n_ports; i++) {
        if (addressed->ports[i] == port) {
            virtual_port = service->ports[i].port.number;
        }
    }
    registration->service->virtual_address = xstrdup(service->cluster_ip);
    registration->proxy->virtual_address = xstrdup(service->cluster_ip);
    registration->service->virtual_port = registration->proxy->virtual_port = virtual_port;
}

static int
probe_port(struct reader *reader, const struct container *container, enum probe_kind kind,
           const char *where)
{
    const struct port_ref *ref = &container->probes[kind].port;
    int port = ref->name ? container_port(container, ref->name, 0) : ref->number;
    if (!port) {
        AUTO_FREE char *quoted = str_quote(str_or(ref->name, ""));
        AUTO_FREE char *name = str_quote(container->name);
        reader_fail(reader, REASON_INVALID_PROBE,
                    "%s: the port %s of the %s probe of container %s is neither the name of one of "
                    "its ports nor a number from 1 to 65535",
                    where, quoted, probe_names[kind], name);
    }
    return port;
}

static void
add_path(struct reader *reader, struct definition *proxy, int listener, int local, const char *path)
{
    for (size_t i = 0; i < proxy->sidecar->n_paths; i++) {
        const struct exposed_path *earlier = &proxy->sidecar->paths[i];
        if (earlier->listener_port == listener) {
            reader_fail(reader, REASON_INVALID_PROBE,
                        "two probes use port %d, and Consul wants a listener for each; if the "
                        "injector did not rewrite them, set " TPROXY_KEY
                        "-overwrite-probes to false",
                        listener);
        } else if (str_eq(earlier->path, path)) {
            AUTO_FREE char *quoted = str_quote(path);
            AUTO_FREE char *what = xasprintf("exposing two probes with the path %s", quoted);
            reader_require(reader, CONSUL_REPEATED_EXPOSE_PATHS, what);
        }
    }
    definition_add_path(proxy, listener, local, path);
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
expose_probes(struct reader *reader, const struct pod *pod, struct definition *proxy)
{
    for (size_t i = 0; i < pod->containers.count; i++) {
        const struct container *container = &pod->containers.items[i];
        const struct container *original = find_container(&pod->original, container->name);
        for (enum probe_kind kind = 0; original && kind < N_PROBES; kind++) {
            if (!container->probes[kind].path || !original->probes[kind].path) {
                continue;
            }
            int listener = probe_port(reader, container, kind, "spec.containers");
            int local = probe_port(reader, original, kind, ORIGINAL_KEY);
            if (listener && local) {
                add_path(reader, proxy, listener, local, container->probes[kind].path);
            }
        }
    }
}

void
tproxy_apply(struct registration *registration, const struct registration_input *input,
             struct reader *reader, const struct endpoint *addressed)
{
    /* A malformed annotation that has no effect on this pod is reported, but stops nothing. */
    const char *cause = enabled_by(input, reader);
    size_t faults = reader_faults(reader);
    bool overwrite =
        reader_bool(reader, TPROXY_KEY "-overwrite-probes", input->options->overwrite_probes);
    faults = cause ? reader_faults(reader) : faults;
    if (input->pod->original_error) {
        reader_fail(reader, REASON_INVALID_ORIGINAL_POD,
                    ORIGINAL_KEY ": %s; it should be the pod as it was before injection",
                    input->pod->original_error);
    }
    if (!cause || !overwrite) {
        reader_forgive(reader, faults);
    }

    if (cause && addressed->service->cluster_ip) {
        AUTO_FREE char *what = xasprintf("transparent proxy, turned on by %s,", cause);
        reader_require(reader, CONSUL_TRANSPARENT_PROXY, what);
        registration->proxy->sidecar->mode = xstrdup("transparent");
        add_virtual_address(registration, addressed);
    }
    if (cause && overwrite) {
        expose_probes(reader, input->pod, registration->proxy);
    }
}
