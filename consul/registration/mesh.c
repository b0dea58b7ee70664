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
check_lists(struct draft *draft, const struct mesh_pod *mesh)
{
    if ((mesh->names.count > 1 || mesh->ports.count > 1) &&
        mesh->names.count != mesh->ports.count) {
        AUTO_FREE char *ports = str_quote(str_or(draft_get(draft, PORT_KEY), ""));
        draft_reject(draft, "InvalidMultiPort", NAME_KEY, str_or(draft_get(draft, NAME_KEY), ""),
                     "lists %zu, but " PORT_KEY ": %s lists %zu; give one port for each service",
                     mesh->names.count, ports, mesh->ports.count);
        return;
    }
    struct dict seen = {0};
    for (size_t i = 0; mesh->names.count > 1 && i < mesh->names.count; i++) {
        if (dict_put(&seen, mesh->names.items[i], mesh->names.items[i])) {
            draft_reject(draft, "InvalidMultiPort", NAME_KEY, mesh->names.items[i],
                         "is listed twice; give each port a Service of its own");
            break;
        }
    }
    dict_clear(&seen, NULL);
}

static int
read_port(struct draft *draft, const struct mesh_pod *mesh, size_t index)
{
    if (index >= mesh->ports.count) {
        return 0;
    }
    int port = draft_port(draft, mesh->ports.items[index], 1);
    if (!port) {
        draft_reject(draft, "InvalidPort", PORT_KEY, mesh->ports.items[index],
                     "is neither the name of a container port nor a number from 1 to 65535");
    }
    return port;
}

static json_object *
make_tags(const struct draft *draft)
{
    json_object *tags = json_object_new_array();
    tags_add_annotated(draft, CONSUL_KEY("service-tags"), tags);
    tags_add_annotated(draft, CONSUL_KEY("connect-service-tags"), tags);
    tags_add_extra(draft, tags);
    return tags;
}

static json_object *
make_meta(struct draft *draft)
{
    json_object *meta = json_object_new_object();
    js_set_string(meta, "pod-name", draft->pod->meta.name);
    js_set_string(meta, "k8s-service-name", draft->endpoint->service->meta.name);
    js_set_string(meta, "k8s-namespace", draft->pod->meta.ns);
    js_set_string(meta, "managed-by", CONSUL_K8S_MARK);
    tags_complete_meta(draft, meta);
    return meta;
}

/* A bad port is reported even with metrics off, but then stops nothing. */
static void
add_metrics(struct draft *draft, json_object *proxy)
{
    bool enabled = draft_bool(draft, CONSUL_KEY("enable-metrics"), draft->options->metrics);
    const char *text = draft_get(draft, SCRAPE_KEY);
    int port = text ? draft_port(draft, text, 1024) : draft->options->metrics_port;
    if (text && !port) {
        struct draft unused = *draft;
        draft_reject(enabled ? draft : &unused, "InvalidPort", SCRAPE_KEY, text,
                     "is neither the name of a container port nor a number from 1024 to 65535");
    }
    if (enabled) {
        js_set_format(js_ensure_object(proxy, "Config"), "envoy_prometheus_bind_addr", "0.0.0.0:%d",
                      port);
    }
}

static void
add_proxy_checks(struct draft *draft, const struct registration *registration, int index)
{
    check_add_proxy(js_ensure_array(registration->proxy, "Checks"), registration->id,
                    draft->pod->ip, PROXY_PORT + index,
                    draft_bool(draft, CONSUL_KEY("use-proxy-health-check"), false));
}

static void
add_bodies(struct draft *draft, struct registration *registration, int port, int index)
{
    AUTO_JSON json_object *tags = make_tags(draft);
    AUTO_JSON json_object *meta = make_meta(draft);
    registration->service = draft_body(draft, registration, port, tags, meta);
    draft_add_ttl_check(draft, registration);

    json_object *body = draft_body(draft, registration, PROXY_PORT + index, tags, meta);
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
        upstreams_add(draft, registration, proxy);
    }
    add_metrics(draft, proxy);
    tproxy_apply(draft, registration, port);
    add_proxy_checks(draft, registration, index);
}

static void
build_one(const struct draft *common, const struct mesh_pod *mesh, const struct endpoint *endpoint,
          struct registrations *results)
{
    struct draft draft = *common;
    draft.endpoint = endpoint;
    const char *name = endpoint->service->meta.name;
    size_t index = mesh->names.count > 1 ? position_of(mesh, name) : 0;
    if (mesh->names.count == 1) {
        name = mesh->names.items[0];
        draft_check_name(&draft, NAME_KEY, name);
    }

    struct registration registration =
        draft_registration(&draft, xasprintf("%s-%s", draft.pod->meta.name, name), name);
    if (registration_role(draft.pod) == ROLE_MESH) {
        add_bodies(&draft, &registration, read_port(&draft, mesh, index), (int) index);
    }
    draft_commit(&draft, &registration, results);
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
build_shared(const struct draft *draft, const struct mesh_pod *mesh, const struct strlist *wanted,
             const struct registration_input *input, struct registrations *results)
{
    static const struct strlist none;
    const struct strlist *current = input->current_services ? input->current_services : &none;
    const char *chosen = wanted->items[0];
    for (size_t i = wanted->count; i--;) {
        if (strlist_has(current, wanted->items[i])) {
            chosen = wanted->items[i];
        }
    }
    build_one(draft, mesh, endpoints_find(input->endpoints, chosen), results);

    for (size_t i = 0; !results->count && i < wanted->count; i++) {
        strlist_add_new(&results->failed, wanted->items[i]);
    }
    for (size_t i = 0; !results->count && i < current->count; i++) {
        strlist_add_new(&results->failed, current->items[i]);
    }
}

static void
report_several(const struct draft *draft, const struct strlist *services)
{
    AUTO_FREE char *list = strlist_join(services, ", ");
    problems_add(draft->problems, draft->source, "MultipleServices",
                 "the pod is registered for each of the Services %s, but its init container waits "
                 "for exactly one service and one proxy; choose a Service with " ONLY_KEY
                 ", or give them one name with " NAME_KEY,
                 list);
}

static void
build_all(struct draft *draft, const struct mesh_pod *mesh, const struct registration_input *input,
          struct registrations *results)
{
    AUTO_STRLIST struct strlist wanted = {0};
    for (size_t i = 0; i < input->endpoints->count; i++) {
        const struct service *service = input->endpoints->items[i].service;
        if (is_wanted(mesh, service)) {
            strlist_add(&wanted, service->meta.name);
        }
    }

    bool ours = registration_role(draft->pod) == ROLE_MESH;
    if (ours && (wanted.count || (input->endpoints->count && mesh->names.count > 1))) {
        check_lists(draft, mesh);
    }
    if (draft->failed) {
        /* Broken lists do not say which Services were meant. */
        for (size_t i = 0; i < input->endpoints->count; i++) {
            if (!service_is_ignored(input->endpoints->items[i].service)) {
                strlist_add(&results->failed, input->endpoints->items[i].service->meta.name);
            }
        }
    } else if (mesh->names.count == 1 && wanted.count) {
        build_shared(draft, mesh, &wanted, input, results);
    } else {
        for (size_t i = 0; i < wanted.count; i++) {
            build_one(draft, mesh, endpoints_find(input->endpoints, wanted.items[i]), results);
        }
        if (ours && !mesh->names.count && results->count > 1) {
            report_several(draft, &wanted);
        }
    }
}

void
mesh_build(const struct draft *blank, const struct registration_input *input,
           struct registrations *results)
{
    struct draft draft = *blank;
    draft.annotations = &draft.pod->meta.annotations;
    draft.source = pod_ref(draft.pod);

    struct mesh_pod mesh = {0};
    strlist_split(&mesh.names, draft_get(&draft, NAME_KEY), ',');
    strlist_split(&mesh.ports, draft_get(&draft, PORT_KEY), ',');
    strlist_split(&mesh.only, draft_get(&draft, ONLY_KEY), '\0');
    build_all(&draft, &mesh, input, results);
    strlist_clear(&mesh.names);
    strlist_clear(&mesh.ports);
    strlist_clear(&mesh.only);
}
