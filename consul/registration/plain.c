#include "consul/registration/plain.h"

#include "consul/registration/tags.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define NAME_KEY CONSUL_KEY("service-name")
#define PORT_KEY CONSUL_KEY("service-port")
#define TAGS_KEY CONSUL_KEY("service-tags")
#define ADDRESS_KEY "meshlet.io/address"
#define CHECK_KEY "meshlet.io/check"
#define WEIGHT_KEY CONSUL_KEY("service-weight")

/* The annotation without white space around it, which the caller frees; "" if absent. */
static char *
get_trimmed(const struct reader *reader, const char *key)
{
    AUTO_FREE char *copy = xstrdup(str_or(reader_get(reader, key), ""));
    return xstrdup(str_trim(copy));
}

static char *
read_name(const struct registration_input *input, const struct meta *service, struct reader *reader)
{
    AUTO_FREE char *name = get_trimmed(reader, NAME_KEY);
    if (*name) {
        reader_check_name(reader, NAME_KEY, name);
        return STEAL(name);
    }
    return input->options->namespace_suffix ? xasprintf("%s-%s", service->name, service->ns)
                                            : xstrdup(service->name);
}

/* The pod's port behind the Service's port number 'index'. */
static int
target_port(const struct endpoint *endpoint, size_t index, struct reader *of_pod,
            const struct named_port **chosen)
{
    const struct service *service = endpoint->service;
    const struct service_port *port = &service->ports[index];
    *chosen = &port->port;
    if (!endpoint->ports[index]) {
        bool listed = !service->selector.count;
        AUTO_FREE char *name = str_quote(listed ? port->port.name : port->target.name);
        reader_fail(of_pod, REASON_INVALID_PORT, "port %d of Service %s leads nowhere: %s named %s",
                    port->port.number, service->meta.name,
                    listed ? "this pod's EndpointSlice has no port"
                           : "this pod has no container port",
                    name);
    }
    return endpoint->ports[index];
}

static int
read_port(const struct endpoint *endpoint, struct reader *reader, struct reader *of_pod,
          const struct named_port **chosen)
{
    const struct service *service = endpoint->service;
    AUTO_FREE char *wanted = get_trimmed(reader, PORT_KEY);
    if (!*wanted) {
        return service->n_ports ? target_port(endpoint, 0, of_pod, chosen) : 0;
    }
    for (size_t i = 0; i < service->n_ports; i++) {
        if (str_eq(service->ports[i].port.name, wanted)) {
            return target_port(endpoint, i, of_pod, chosen);
        }
    }

    int number = 0;
    if (!scalar_port(wanted, &number)) {
        reader_reject(reader, REASON_INVALID_PORT, PORT_KEY, wanted,
                      "is neither the name of a port of this Service nor a number from 1 to 65535");
        return 0;
    }
    for (size_t i = 0; i < service->n_ports; i++) {
        if (service->ports[i].port.number == number) {
            return target_port(endpoint, i, of_pod, chosen);
        }
    }
    return number;
}

static void
read_weight(struct definition *definition, struct reader *reader)
{
    AUTO_FREE char *text = get_trimmed(reader, WEIGHT_KEY);
    int64_t weight;
    if (scalar_int(text, 1, 65535, &weight)) {
        definition->passing_weight = (int) weight;
        definition->warning_weight = 1;
    } else if (*text) {
        reader_reject(reader, REASON_INVALID_WEIGHT, WEIGHT_KEY, text,
                      "is not a whole number from 1 to 65535");
    }
}

static void
add_tags(struct definition *definition, const struct registration_input *input,
         const struct reader *reader, const struct reader *of_pod)
{
    if (!str_empty(input->options->plain_tag)) {
        strlist_add(&definition->tags, input->options->plain_tag);
    }
    tags_add_annotated(&definition->tags, input->pod, reader_get(reader, TAGS_KEY));

    AUTO_STRLIST struct strlist own = {0};
    tags_add_annotated(&own, input->pod, reader_get(of_pod, TAGS_KEY));
    struct dict seen = {0};
    for (size_t i = 0; own.count && i < definition->tags.count; i++) {
        dict_put(&seen, definition->tags.items[i], definition);
    }
    for (size_t i = 0; i < own.count; i++) {
        if (!dict_put(&seen, own.items[i], definition)) {
            strlist_add(&definition->tags, own.items[i]);
        }
    }
    dict_clear(&seen, NULL);
    tags_add_extra(definition, input);
}

/* 'chosen' is NULL if the Service does not know the port, and then the pod's word counts. */
static bool
speaks_tcp(const struct pod *pod, int port, const struct named_port *chosen)
{
    bool declared = false;
    for (size_t i = 0; !chosen && i < pod->containers.count; i++) {
        const struct container *container = &pod->containers.items[i];
        for (size_t j = 0; j < container->n_ports; j++) {
            if (container->ports[j].number == port && container->ports[j].protocol == 'T') {
                return true;
            }
            declared |= container->ports[j].number == port;
        }
    }
    return port && (chosen ? chosen->protocol == 'T' : !declared);
}

static bool
wants_tcp_check(const struct sync_options *options, struct reader *reader)
{
    AUTO_FREE char *value = get_trimmed(reader, CHECK_KEY);
    if (*value && !str_eq(value, "tcp") && !str_eq(value, "off")) {
        reader_reject(reader, REASON_INVALID_CHECK, CHECK_KEY, value, "is neither tcp nor off");
    }
    return *value ? str_eq(value, "tcp") : options->plain_check == PLAIN_CHECK_TCP;
}

static bool
wants_host_address(const struct sync_options *options, struct reader *reader)
{
    AUTO_FREE char *value = get_trimmed(reader, ADDRESS_KEY);
    if (*value && !str_eq(value, "pod") && !str_eq(value, "host")) {
        reader_reject(reader, REASON_INVALID_ADDRESS, ADDRESS_KEY, value,
                      "is neither pod nor host");
    }
    return *value ? str_eq(value, "host") : options->plain_address == PLAIN_ADDRESS_HOST;
}

/* The node's port that leads to the pod's 'port' and to no other pod, or 0.  'chosen' is the
 * Service's, or NULL. */
static int
own_port_on_host(const struct pod *pod, int port, const struct named_port *chosen)
{
    for (size_t i = 0; i < pod->containers.count; i++) {
        const struct container *container = &pod->containers.items[i];
        for (size_t j = 0; j < container->n_ports; j++) {
            const struct named_port *own = &container->ports[j];
            if (own->number == port && own->on_node &&
                (!chosen || own->protocol == chosen->protocol)) {
                return own->on_node;
            }
        }
    }
    bool host_network = str_eq(pod->ip, pod->host_ip);
    return host_network ? port : 0;
}

static int
port_on_host(const struct pod *pod, int port, const struct named_port *chosen)
{
    int own = own_port_on_host(pod, port, chosen);
    return own || !chosen ? own : chosen->on_node;
}

static void
move_to_host(struct definition *definition, const struct pod *pod, const struct named_port *chosen,
             struct reader *of_pod)
{
    int port = port_on_host(pod, definition->port, chosen);
    if (!pod->host_ip) {
        reader_fail(of_pod, REASON_INVALID_ADDRESS,
                    "it is to have its node's address, but has no status.hostIP");
    } else if (!port) {
        reader_fail(of_pod, REASON_INVALID_ADDRESS,
                    "it is to have its node's address, but its port %d has neither a hostPort nor "
                    "a nodePort",
                    definition->port);
    }
    xreplace(&definition->address, xstrdup_or_null(pod->host_ip));
    definition->port = port;
}

bool
plain_lost_its_port(const struct definition *definition, const struct pod *pod,
                    const struct service *service)
{
    bool lost =
        pod->host_ip && str_eq(definition->address, pod->host_ip) && !str_eq(pod->ip, pod->host_ip);
    for (size_t i = 0; lost && i < service->n_ports; i++) {
        lost = service->ports[i].port.on_node != definition->port;
    }
    for (size_t i = 0; lost && i < pod->containers.count; i++) {
        const struct container *container = &pod->containers.items[i];
        for (size_t j = 0; lost && j < container->n_ports; j++) {
            lost = container->ports[j].on_node != definition->port;
        }
    }
    return lost;
}

/* There is no pod-name: a mesh pod's init container counts the instances that have it. */
static void
add_origin(struct definition *definition, const struct pod *pod, const struct endpoint *endpoint,
           bool on_host)
{
    definition_set_meta(definition, "managed-by", MESHLET_OWNER);
    definition_set_meta(definition, "external-source", "kubernetes");
    definition_set_meta(definition, "external-k8s-ns", pod->meta.ns);
    definition_set_meta(definition, "external-k8s-ref-kind", "Pod");
    definition_set_meta(definition, "external-k8s-ref-name", pod->meta.name);
    if (!str_empty(pod->node)) {
        definition_set_meta(definition, "external-k8s-node-name", pod->node);
    }

    const struct service *service = endpoint->service;
    for (size_t i = 0; i < service->n_ports && definition->n_meta <= 2 * TAGS_MOST_PAIRS; i++) {
        int number = endpoint->ports[i];
        if (on_host && number) {
            number = port_on_host(pod, number, &service->ports[i].port);
        }
        if (*service->ports[i].port.name && number) {
            AUTO_FREE char *key = xasprintf("port-%s", service->ports[i].port.name);
            AUTO_FREE char *port = xasprintf("%d", number);
            definition_set_meta(definition, key, port);
        }
    }
}

/* With sync.plain=all only a valid "false" keeps a Service out. */
enum service_choice
plain_choice(const struct sync_options *options, const struct service *service)
{
    const char *value = strmap_get(&service->meta.annotations, PLAIN_SYNC_KEY);
    bool wanted = options->plain == PLAIN_ALL;
    scalar_bool(value, &wanted);
    return registration_ignores(service) ? SERVICE_IGNORED
           : wanted                      ? SERVICE_CHOSEN
           : value                       ? SERVICE_OPTED_OUT
                                         : SERVICE_NOT_OPTED_IN;
}

void
plain_build(const struct registration_input *input, const struct endpoint *endpoint,
            struct problems *problems, struct registrations *results)
{
    const struct pod *pod = input->pod;
    const struct meta *service = &endpoint->service->meta;
    enum service_choice choice = plain_choice(input->options, endpoint->service);
    if (choice == SERVICE_IGNORED || choice == SERVICE_NOT_OPTED_IN) {
        return;
    }
    struct consul_version version = input->options->version;
    AUTO_READER struct reader *reader = reader_create(service, "Service", version, problems);
    AUTO_READER struct reader *of_pod = reader_create(&pod->meta, "Pod", version, problems);

    /* A malformed value may have been meant either way, so what is registered stays. */
    reader_bool(reader, PLAIN_SYNC_KEY, false);
    if (choice == SERVICE_OPTED_OUT) {
        if (reader_faults(reader)) {
            strlist_add_new(&results->failed, service->name);
        }
        return;
    }
    reader_forgive(reader, 0);

    AUTO_FREE char *name = read_name(input, service, reader);
    struct registration registration = registration_start(
        input, endpoint, xasprintf("%s_%s_%s", pod->meta.ns, pod->meta.name, service->name), name);
    add_tags(registration.service, input, reader, of_pod);
    bool on_host = wants_host_address(input->options, reader);
    add_origin(registration.service, pod, endpoint, on_host);
    tags_complete_meta(registration.service, input, reader, of_pod);
    read_weight(registration.service, reader);
    read_weight(registration.service, of_pod);

    /* Earlier releases did not read these on a pod, so a bad one is left out and stops nothing. */
    reader_forgive(of_pod, 0);

    const struct named_port *chosen = NULL;
    int port = registration.service->port = read_port(endpoint, reader, of_pod, &chosen);
    /* A nodePort is shut until some pod is ready, so its check and the gate would wait for each
     * other. */
    if (wants_tcp_check(input->options, reader) && speaks_tcp(pod, port, chosen) &&
        (!on_host || own_port_on_host(pod, port, chosen))) {
        registration.tcp_check_interval = input->options->plain_check_interval;
    }
    if (on_host && !reader_faults(reader) && !reader_faults(of_pod)) {
        move_to_host(registration.service, pod, chosen, of_pod);
    }
    reader_check_dns(reader, name);
    registrations_add(results, &registration, !reader_faults(reader) && !reader_faults(of_pod));
}
