#include "consul/routes/service-parent.h"

#include <strings.h>

#include "consul/routes/census.h"
#include "consul/routes/protocols.h"

/* An empty answer while the pods are not known. */
static const struct census_answer *
ask(const struct route_inputs *in, const struct service *service, const struct service_port *port,
    struct attachment *attachment)
{
    static const struct census_answer none;
    struct census *census = in->census(in->census_aux, service->meta.ns);
    attachment->waiting |= !census;
    return census ? census_ask(census, service, port) : &none;
}

/* A sectionName is a port's name. */
static bool
is_named(const struct service_port *port, const struct parent_ref *ref)
{
    return (!ref->port || ref->port == port->port.number) &&
           (!ref->section || str_eq(ref->section, port->port.name));
}

/* Returns the first port that the reference takes and that leads to the mesh instance, or NULL. */
static const struct service_port *
find_port(const struct route_inputs *in, const struct service *service,
          const struct parent_ref *ref, struct attachment *attachment)
{
    bool names_port = ref->port || ref->section, has_protocol = false;
    for (size_t i = 0; i < service->n_ports; i++) {
        has_protocol |= protocol_of_port(&service->ports[i]) != NULL;
    }
    const struct service_port *named = NULL;
    for (size_t i = 0; (names_port || has_protocol) && i < service->n_ports; i++) {
        const struct service_port *port = &service->ports[i];
        if (is_named(port, ref)) {
            named = port;
            if (!ask(in, service, port, attachment)->port_not_served) {
                return port;
            }
        }
    }
    if (names_port && named) {
        finding_set(
            &attachment->accepted, REASON_UNSUPPORTED_VALUE,
            "port %d of Service %s does not lead to the port that its pods have in the mesh; "
            "Consul's routers have no ports, so the route would take the requests to that one",
            named->port.number, service->meta.key);
    } else if (names_port && service->n_ports) {
        finding_set(&attachment->accepted, REASON_NO_MATCHING_PARENT,
                    "Service %s has no port with that number and name", service->meta.key);
    }
    return NULL;
}

/* A transparent proxy knows a cluster IP by the instances that carry it. */
static bool
lacks_instances(const struct route_inputs *in, const struct service *service,
                struct attachment *attachment)
{
    const struct census_answer *answer = ask(in, service, NULL, attachment);
    for (size_t i = 0; i < answer->count; i++) {
        if (strcasecmp(answer->targets[i].name, service_consul_name(service)) == 0) {
            return false;
        }
    }
    return !attachment->waiting;
}

struct service_parent
service_parent_check(const struct route_inputs *in, const struct service *service,
                     const struct parent_ref *ref, struct attachment *attachment)
{
    struct service_parent parent = {.protocol =
                                        protocol_of_port(find_port(in, service, ref, attachment))};
    if (attachment->accepted.reason || !service->cluster_ip || !in->transparent_proxy ||
        !consul_supports(in->version, CONSUL_TRANSPARENT_PROXY) ||
        !lacks_instances(in, service, attachment)) {
        return parent;
    }
    const struct census_answer *answer = ask(in, service, NULL, attachment);
    if (answer->count) {
        warnings_add(
            &attachment->warnings, REASON_CLUSTER_IP_UNKNOWN,
            "the pods of Service %s are registered as %s, so callers with a transparent "
            "proxy bypass the route; give the Service that name in " CONSUL_KEY("service-name"),
            service->meta.key, answer->targets[0].name);
    } else if (!consul_supports(in->version, CONSUL_MANUAL_VIRTUAL_IPS)) {
        warnings_add(
            &attachment->warnings, REASON_CLUSTER_IP_UNKNOWN,
            "no mesh pod of Service %s is registered as %s, so callers with a transparent proxy "
            "cannot reach the route at its cluster IP; that needs Consul %s",
            service->meta.key, service_consul_name(service),
            consul_feature_since(CONSUL_MANUAL_VIRTUAL_IPS));
    } else {
        parent.virtual_ip = service->cluster_ip;
    }
    return parent;
}
