#include "consul/registration/mesh.h"

#include "consul/registration/budget.h"
#include "consul/registration/check.h"
#include "consul/registration/tags.h"
#include "consul/registration/tproxy.h"
#include "consul/registration/upstreams.h"
#include "k8s/util/text.h"

#define PORT_KEY CONSUL_KEY("connect-service-port")
#define SCRAPE_KEY CONSUL_KEY("prometheus-scrape-port")

/* What the pod says about all its registrations. */
struct mesh_pod {
    const struct registration_input *input;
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
check_lists(struct reader *reader, const struct mesh_pod *mesh)
{
    if ((mesh->names.count > 1 || mesh->ports.count > 1) &&
        mesh->names.count != mesh->ports.count) {
        AUTO_FREE char *ports = str_quote(str_or(reader_get(reader, PORT_KEY), ""));
        reader_reject(reader, REASON_INVALID_MULTI_PORT, MESH_NAME_KEY,
                      str_or(reader_get(reader, MESH_NAME_KEY), ""),
                      "lists %zu, but " PORT_KEY ": %s lists %zu; give one port for each service",
                      mesh->names.count, ports, mesh->ports.count);
        return;
    }
    struct dict seen = {0};
    for (size_t i = 0; mesh->names.count > 1 && i < mesh->names.count; i++) {
        if (dict_put(&seen, mesh->names.items[i], mesh->names.items[i])) {
            reader_reject(reader, REASON_INVALID_MULTI_PORT, MESH_NAME_KEY, mesh->names.items[i],
                          "is listed twice; give each port a Service of its own");
            break;
        }
    }
    dict_clear(&seen, NULL);
}

static int
read_port(const struct mesh_pod *mesh, struct reader *reader, size_t index)
{
    if (index >= mesh->ports.count) {
        return 0;
    }
    int port = reader_port(mesh->input->pod, mesh->ports.items[index], 1);
    if (!port) {
        reader_reject(reader, REASON_INVALID_PORT, PORT_KEY, mesh->ports.items[index],
                      "is neither the name of a container port nor a number from 1 to 65535");
    }
    return port;
}

static void
define_service(struct registration *registration, const struct registration_input *input,
               struct reader *reader)
{
    struct definition *service = registration->service;
    tags_add_annotated(&service->tags, input->pod, reader_get(reader, CONSUL_KEY("service-tags")));
    tags_add_annotated(&service->tags, input->pod,
                       reader_get(reader, CONSUL_KEY("connect-service-tags")));
    tags_add_extra(service, input);

    definition_set_meta(service, "pod-name", input->pod->meta.name);
    definition_set_meta(service, "k8s-service-name", registration->endpoint->service->meta.name);
    definition_set_meta(service, "k8s-namespace", input->pod->meta.ns);
    definition_set_meta(service, "managed-by", CONSUL_K8S_OWNER);
    tags_complete_meta(service, input, reader, NULL);
}

/* A bad port is reported even with metrics off, but then stops nothing. */
static void
add_metrics(struct sidecar *sidecar, const struct registration_input *input, struct reader *reader)
{
    bool enabled = reader_bool(reader, CONSUL_KEY("enable-metrics"), input->options->metrics);
    size_t faults = reader_faults(reader);
    const char *text = reader_get(reader, SCRAPE_KEY);
    int port = text ? reader_port(input->pod, text, 1024) : input->options->metrics_port;
    if (text && !port) {
        reader_reject(reader, REASON_INVALID_PORT, SCRAPE_KEY, text,
                      "is neither the name of a container port nor a number from 1024 to 65535");
    }
    if (enabled) {
        sidecar->metrics_address = xasprintf("0.0.0.0:%d", port);
    } else {
        reader_forgive(reader, faults);
    }
}

static void
define_proxy(struct registration *registration, const struct registration_input *input,
             struct reader *reader, int index, const struct endpoint *addressed)
{
    const struct definition *service = registration->service;
    AUTO_FREE char *name = xasprintf("%s" PROXY_SUFFIX, service->name);
    struct definition *proxy = registration->proxy = definition_create_proxy(service, name);
    proxy->port = PROXY_PORT + index;
    if (service->port) {
        proxy->sidecar->local_address = xstrdup("127.0.0.1");
        proxy->sidecar->local_port = service->port;
    }
    if (index == 0) {
        upstreams_add(registration, input, reader);
    }
    add_metrics(proxy->sidecar, input, reader);
    tproxy_apply(registration, input, reader, addressed);
    registration->http_listener_check =
        reader_bool(reader, CONSUL_KEY("use-proxy-health-check"), false);
}

static enum service_choice
choose(const struct mesh_pod *mesh, const struct service *service)
{
    const char *name = service->meta.name;
    return registration_ignores(service)                               ? SERVICE_IGNORED
           : mesh->only.count && !strlist_has(&mesh->only, name)       ? SERVICE_NOT_THE_ONE
           : mesh->names.count > 1 && !strlist_has(&mesh->names, name) ? SERVICE_NOT_LISTED
                                                                       : SERVICE_CHOSEN;
}

/* Of the Services that share an instance, one with a cluster IP; 'own' if it can be. */
static const struct endpoint *
addressed_by(const struct mesh_pod *mesh, const struct endpoint *own)
{
    const struct endpoints *endpoints = mesh->input->endpoints;
    for (size_t i = 0; mesh->names.count == 1 && !own->service->cluster_ip && i < endpoints->count;
         i++) {
        const struct service *service = endpoints->items[i].service;
        if (service->cluster_ip && choose(mesh, service) == SERVICE_CHOSEN) {
            return &endpoints->items[i];
        }
    }
    return own;
}

static void
build_one(const struct mesh_pod *mesh, struct reader *reader, const char *service,
          struct registrations *results)
{
    const struct registration_input *input = mesh->input;
    reader_forgive(reader, 0);
    const char *name = mesh->names.count == 1 ? mesh->names.items[0] : service;
    if (mesh->names.count == 1) {
        reader_check_name(reader, MESH_NAME_KEY, name);
    }

    struct registration registration =
        registration_start(input, endpoints_find(input->endpoints, service),
                           xasprintf("%s-%s", input->pod->meta.name, name), name);
    if (registration_role(input->pod) == ROLE_MESH) {
        size_t index = mesh->names.count > 1 ? position_of(mesh, name) : 0;
        registration.service->port = read_port(mesh, reader, index);
        define_service(&registration, input, reader);
        define_proxy(&registration, input, reader, (int) index,
                     addressed_by(mesh, registration.endpoint));
        reader_check_dns(reader, name);
    }
    registrations_add(results, &registration, !reader_faults(reader));
}

/* With one connect-service, every Service gives the same ID.  Staying with the Service that the
 * pod is registered under spares it a write each time Argo moves a selector. */
static void
build_shared(const struct mesh_pod *mesh, struct reader *reader, const struct strlist *wanted,
             struct registrations *results)
{
    static const struct strlist none;
    const struct strlist *current = mesh->input->current_services;
    current = current ? current : &none;
    const char *chosen = wanted->items[0];
    for (size_t i = wanted->count; i--;) {
        if (strlist_has(current, wanted->items[i])) {
            chosen = wanted->items[i];
        }
    }
    build_one(mesh, reader, chosen, results);

    for (size_t i = 0; !results->count && i < wanted->count; i++) {
        strlist_add_new(&results->failed, wanted->items[i]);
    }
    for (size_t i = 0; !results->count && i < current->count; i++) {
        strlist_add_new(&results->failed, current->items[i]);
    }
}

static void
report_several(struct reader *reader, const struct strlist *services)
{
    AUTO_FREE char *list = strlist_join(services, ", ");
    reader_fail(reader, REASON_MULTIPLE_SERVICES,
                "the pod is registered for each of the Services %s, but its init container waits "
                "for exactly one service and one proxy; choose a Service with " MESH_ONLY_KEY
                ", or give them one name with " MESH_NAME_KEY,
                list);
}

/* From 1.0 the injector gives pods a dataplane that talks to the servers, not to a client agent. */
static void
check_injector(struct reader *reader)
{
    static const char *const keys[] = {CONSUL_KEY("connect-k8s-version"),
                                       CONSUL_KEY("consul-k8s-version")};
    for (size_t i = 0; i < ARRAY_SIZE(keys) && !reader_faults(reader); i++) {
        const char *value = reader_get(reader, keys[i]);
        const char *major = str_or(str_after(value, "v"), value);
        if (major && *major >= '1' && *major <= '9') {
            reader_reject(reader, REASON_UNSUPPORTED_INJECTOR, keys[i], value,
                          "is consul-k8s 1.0 or later, whose pods meshlet cannot register");
        }
    }
}

static void
build_all(const struct mesh_pod *mesh, struct reader *reader, struct registrations *results)
{
    const struct endpoints *endpoints = mesh->input->endpoints;
    AUTO_STRLIST struct strlist wanted = {0};
    for (size_t i = 0; i < endpoints->count; i++) {
        if (choose(mesh, endpoints->items[i].service) == SERVICE_CHOSEN) {
            strlist_add(&wanted, endpoints->items[i].service->meta.name);
        }
    }

    bool ours = registration_role(mesh->input->pod) == ROLE_MESH;
    if (ours && endpoints->count) {
        check_injector(reader);
    }
    if (ours && (wanted.count || (endpoints->count && mesh->names.count > 1))) {
        check_lists(reader, mesh);
    }
    if (reader_faults(reader)) {
        /* Broken lists do not say which Services were meant. */
        for (size_t i = 0; i < endpoints->count; i++) {
            if (!registration_ignores(endpoints->items[i].service)) {
                strlist_add(&results->failed, endpoints->items[i].service->meta.name);
            }
        }
    } else if (mesh->names.count == 1 && wanted.count) {
        build_shared(mesh, reader, &wanted, results);
    } else {
        for (size_t i = 0; i < wanted.count; i++) {
            build_one(mesh, reader, wanted.items[i], results);
        }
        if (ours && !mesh->names.count && results->count > 1) {
            report_several(reader, &wanted);
        }
    }
}

/* One that is too long is the budget's to report. */
static void
read_list(struct strlist *list, const char *value)
{
    if (budget_count(value, BUDGET_POD_INSTANCES) <= BUDGET_POD_INSTANCES) {
        strlist_split(list, value, ',');
    }
}

static struct mesh_pod
mesh_pod_read(const struct registration_input *input)
{
    const struct pod *pod = input->pod;
    struct mesh_pod mesh = {.input = input};
    read_list(&mesh.names, strmap_get(&pod->meta.annotations, MESH_NAME_KEY));
    read_list(&mesh.ports, strmap_get(&pod->meta.annotations, PORT_KEY));
    strlist_split(&mesh.only, strmap_get(&pod->meta.annotations, MESH_ONLY_KEY), '\0');
    return mesh;
}

static void
mesh_pod_clear(struct mesh_pod *mesh)
{
    strlist_clear(&mesh->names);
    strlist_clear(&mesh->ports);
    strlist_clear(&mesh->only);
}

void
mesh_choose(const struct registration_input *input, enum service_choice *choices)
{
    struct mesh_pod mesh = mesh_pod_read(input);
    for (size_t i = 0; i < input->endpoints->count; i++) {
        choices[i] = choose(&mesh, input->endpoints->items[i].service);
    }
    mesh_pod_clear(&mesh);
}

void
mesh_share_readiness(const struct pod *pod, struct endpoints *endpoints)
{
    struct mesh_pod mesh = mesh_pod_read(&(struct registration_input){.pod = pod});
    bool all = true;
    for (size_t i = 0;
         mesh.names.count == 1 && !check_is_passing(pod, NULL) && i < endpoints->count; i++) {
        all &= endpoints->items[i].ready ||
               choose(&mesh, endpoints->items[i].service) != SERVICE_CHOSEN;
    }
    for (size_t i = 0; i < endpoints->count; i++) {
        endpoints->items[i].ready &= all;
    }
    mesh_pod_clear(&mesh);
}

void
mesh_build(const struct registration_input *input, struct problems *problems,
           struct registrations *results)
{
    AUTO_READER struct reader *reader =
        reader_create(&input->pod->meta, "Pod", input->options->version, problems);
    struct mesh_pod mesh = mesh_pod_read(input);
    build_all(&mesh, reader, results);
    mesh_pod_clear(&mesh);
}
