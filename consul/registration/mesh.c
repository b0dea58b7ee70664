/* Injected pods: a service and its sidecar proxy, as consul-k8s 0.26 to 0.49 registers them. */
#include <string.h>

#include "consul/registration/builder.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define NAME_KEY CONSUL_KEY("connect-service")
#define PORT_KEY CONSUL_KEY("connect-service-port")
#define ONLY_KEY CONSUL_KEY("kubernetes-service")
#define SCRAPE_KEY CONSUL_KEY("prometheus-scrape-port")

/* What the pod says about all its registrations. */
struct mesh_pod {
    struct strlist names; /* None, one, or one for each port. */
    struct strlist ports;
    struct strlist only;
};

/* Where a Service stands in a multi-port pod's list, or the list's length. */
static size_t
position_of(const struct mesh_pod *mesh, const char *name)
{
    size_t i = 0;
    while (i < mesh->names.count && !str_eq(mesh->names.items[i], name)) {
        i++;
    }
    return i;
}

static void
check_lists(struct registration_builder *builder, const struct mesh_pod *mesh)
{
    if ((mesh->names.count > 1 || mesh->ports.count > 1) &&
        mesh->names.count != mesh->ports.count) {
        AUTO_FREE char *ports = str_quote(str_or(builder_get(builder, PORT_KEY), ""));
        builder_reject(builder, "InvalidMultiPort", NAME_KEY,
                       str_or(builder_get(builder, NAME_KEY), ""),
                       "lists %zu, but " PORT_KEY ": %s lists %zu; give one port for each service",
                       mesh->names.count, ports, mesh->ports.count);
        return;
    }
    struct dict seen = {0};
    for (size_t i = 0; mesh->names.count > 1 && i < mesh->names.count; i++) {
        if (dict_put(&seen, mesh->names.items[i], mesh->names.items[i])) {
            builder_reject(builder, "InvalidMultiPort", NAME_KEY, mesh->names.items[i],
                           "is listed twice; give each port a Service of its own");
            break;
        }
    }
    dict_clear(&seen, NULL);
}

static int
read_port(struct registration_builder *builder, const struct mesh_pod *mesh, size_t index)
{
    if (index >= mesh->ports.count) {
        return 0;
    }
    int port = builder_port(builder, mesh->ports.items[index], 1);
    if (!port) {
        builder_reject(builder, "InvalidPort", PORT_KEY, mesh->ports.items[index],
                       "is neither the name of a container port nor a number from 1 to 65535");
    }
    return port;
}

static json_object *
make_tags(const struct registration_builder *builder)
{
    json_object *tags = json_object_new_array();
    tags_add_annotated(builder, CONSUL_KEY("service-tags"), tags);
    tags_add_annotated(builder, CONSUL_KEY("connect-service-tags"), tags);
    tags_add_extra(builder, tags);
    return tags;
}

static json_object *
make_meta(struct registration_builder *builder)
{
    json_object *meta = json_object_new_object();
    js_set_string(meta, "pod-name", builder->pod->meta.name);
    js_set_string(meta, "k8s-service-name", builder->endpoint->service->meta.name);
    js_set_string(meta, "k8s-namespace", builder->pod->meta.ns);
    js_set_string(meta, "managed-by", CONSUL_K8S_OWNER);
    tags_complete_meta(builder, meta);
    return meta;
}

/* A bad port is reported even with metrics off, but then stops nothing. */
static void
add_metrics(struct registration_builder *builder, json_object *proxy)
{
    bool enabled = builder_bool(builder, CONSUL_KEY("enable-metrics"), builder->options->metrics);
    const char *text = builder_get(builder, SCRAPE_KEY);
    int port = text ? builder_port(builder, text, 1024) : builder->options->metrics_port;
    if (text && !port) {
        struct registration_builder unused = *builder;
        builder_reject(enabled ? builder : &unused, "InvalidPort", SCRAPE_KEY, text,
                       "is neither the name of a container port nor a number from 1024 to 65535");
    }
    if (enabled) {
        js_set_format(js_ensure_object(proxy, "Config"), "envoy_prometheus_bind_addr", "0.0.0.0:%d",
                      port);
    }
}

static void
add_proxy_checks(struct registration_builder *builder, const struct registration *registration,
                 int index)
{
    check_add_proxy(js_ensure_array(registration->proxy, "Checks"), registration->id,
                    builder->pod->ip, PROXY_PORT + index,
                    builder_bool(builder, CONSUL_KEY("use-proxy-health-check"), false));
}

static void
add_bodies(struct registration_builder *builder, struct registration *registration, int port,
           int index)
{
    AUTO_JSON json_object *tags = make_tags(builder);
    AUTO_JSON json_object *meta = make_meta(builder);
    registration->service = builder_body(builder, registration, port, tags, meta);
    builder_add_ttl_check(builder, registration);

    json_object *body = builder_body(builder, registration, PROXY_PORT + index, tags, meta);
    registration->proxy = body;
    js_set_format(body, "ID", "%s" PROXY_SUFFIX, registration->id);
    js_set_format(body, "Name", "%s" PROXY_SUFFIX, registration->name);
    js_set_string(body, "Kind", "connect-proxy");

    json_object *proxy = js_ensure_object(body, "Proxy");
    js_set_string(proxy, "DestinationServiceName", registration->name);
    js_set_string(proxy, "DestinationServiceID", registration->id);
    if (port) {
        js_set_string(proxy, "LocalServiceAddress", "127.0.0.1");
        js_set_int(proxy, "LocalServicePort", port);
    }
    if (index == 0) {
        upstreams_add(builder, registration, proxy);
    }
    add_metrics(builder, proxy);
    tproxy_apply(builder, registration, port);
    add_proxy_checks(builder, registration, index);
}

static void
build_one(const struct registration_builder *common, const struct mesh_pod *mesh,
          const struct endpoint *endpoint, struct registrations *results)
{
    struct registration_builder builder = *common;
    builder.endpoint = endpoint;
    const char *name = endpoint->service->meta.name;
    size_t index = mesh->names.count > 1 ? position_of(mesh, name) : 0;
    if (mesh->names.count == 1) {
        name = mesh->names.items[0];
        builder_check_name(&builder, NAME_KEY, name);
    }

    struct registration registration =
        builder_registration(&builder, xasprintf("%s-%s", builder.pod->meta.name, name), name);
    if (registration_role(builder.pod) == ROLE_MESH) {
        add_bodies(&builder, &registration, read_port(&builder, mesh, index), (int) index);
    }
    builder_commit(&builder, &registration, results);
}

static bool
is_wanted(const struct mesh_pod *mesh, const struct service *service)
{
    const char *name = service->meta.name;
    return !service_is_ignored(service) && (!mesh->only.count || strlist_has(&mesh->only, name)) &&
           (mesh->names.count <= 1 || strlist_has(&mesh->names, name));
}

/* With one connect-service, every Service gives the same ID.  Staying with the Service that the
 * pod is registered under spares it a write each time Argo moves a selector. */
static void
build_shared(const struct registration_builder *builder, const struct mesh_pod *mesh,
             const struct strlist *wanted, const struct registration_input *input,
             struct registrations *results)
{
    static const struct strlist none;
    const struct strlist *current = input->current_services ? input->current_services : &none;
    const char *chosen = wanted->items[0];
    for (size_t i = wanted->count; i--;) {
        if (strlist_has(current, wanted->items[i])) {
            chosen = wanted->items[i];
        }
    }
    build_one(builder, mesh, endpoints_find(input->endpoints, chosen), results);

    for (size_t i = 0; !results->count && i < wanted->count; i++) {
        strlist_add_new(&results->failed, wanted->items[i]);
    }
    for (size_t i = 0; !results->count && i < current->count; i++) {
        strlist_add_new(&results->failed, current->items[i]);
    }
}

static void
report_several(const struct registration_builder *builder, const struct strlist *services)
{
    AUTO_FREE char *list = strlist_join(services, ", ");
    problems_add(builder->problems, builder->source, "MultipleServices",
                 "the pod is registered for each of the Services %s, but its init container waits "
                 "for exactly one service and one proxy; choose a Service with " ONLY_KEY
                 ", or give them one name with " NAME_KEY,
                 list);
}

static void
build_all(struct registration_builder *builder, const struct mesh_pod *mesh,
          const struct registration_input *input, struct registrations *results)
{
    AUTO_STRLIST struct strlist wanted = {0};
    for (size_t i = 0; i < input->endpoints->count; i++) {
        const struct service *service = input->endpoints->items[i].service;
        if (is_wanted(mesh, service)) {
            strlist_add(&wanted, service->meta.name);
        }
    }

    bool ours = registration_role(builder->pod) == ROLE_MESH;
    if (ours && (wanted.count || (input->endpoints->count && mesh->names.count > 1))) {
        check_lists(builder, mesh);
    }
    if (builder->failed) {
        /* Broken lists do not say which Services were meant. */
        for (size_t i = 0; i < input->endpoints->count; i++) {
            if (!service_is_ignored(input->endpoints->items[i].service)) {
                strlist_add(&results->failed, input->endpoints->items[i].service->meta.name);
            }
        }
    } else if (mesh->names.count == 1 && wanted.count) {
        build_shared(builder, mesh, &wanted, input, results);
    } else {
        for (size_t i = 0; i < wanted.count; i++) {
            build_one(builder, mesh, endpoints_find(input->endpoints, wanted.items[i]), results);
        }
        if (ours && !mesh->names.count && results->count > 1) {
            report_several(builder, &wanted);
        }
    }
}

void
mesh_build(const struct registration_builder *blank, const struct registration_input *input,
           struct registrations *results)
{
    struct registration_builder builder = *blank;
    builder.annotations = &builder.pod->meta.annotations;
    builder.source = pod_ref(builder.pod);

    struct mesh_pod mesh = {0};
    strlist_split(&mesh.names, builder_get(&builder, NAME_KEY), ',');
    strlist_split(&mesh.ports, builder_get(&builder, PORT_KEY), ',');
    strlist_split(&mesh.only, builder_get(&builder, ONLY_KEY), '\0');
    build_all(&builder, &mesh, input, results);
    strlist_clear(&mesh.names);
    strlist_clear(&mesh.ports);
    strlist_clear(&mesh.only);
}
