/* Pods outside the mesh: one instance for each Service that asks for it. */
#include "consul/registration/builder.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define SYNC_KEY CONSUL_KEY("service-sync")
#define NAME_KEY CONSUL_KEY("service-name")
#define PORT_KEY CONSUL_KEY("service-port")
#define WEIGHT_KEY CONSUL_KEY("service-weight")

/* The annotation without white space around it, which the caller frees; "" if absent. */
static char *
get_trimmed(const struct registration_builder *builder, const char *key)
{
    AUTO_FREE char *copy = xstrdup(str_or(builder_get(builder, key), ""));
    return xstrdup(str_trim(copy));
}

static char *
read_name(struct registration_builder *builder)
{
    const struct meta *service = &builder->endpoint->service->meta;
    AUTO_FREE char *name = get_trimmed(builder, NAME_KEY);
    if (*name) {
        builder_check_name(builder, NAME_KEY, name);
        return STEAL(name);
    }
    return builder->options->namespace_suffix ? xasprintf("%s-%s", service->name, service->ns)
                                              : xstrdup(service->name);
}

/* The pod's port behind the Service's port number 'index'. */
static int
target_port(struct registration_builder *builder, size_t index)
{
    const struct service *service = builder->endpoint->service;
    const struct service_port *port = &service->ports[index];
    if (!builder->endpoint->ports[index]) {
        bool listed = !service->selector.count;
        AUTO_FREE char *name = str_quote(listed ? port->port.name : port->target.name);
        problems_add(builder->problems, pod_ref(builder->pod), "InvalidPort",
                     "port %d of Service %s leads nowhere: %s named %s", port->port.number,
                     service->meta.name,
                     listed ? "this pod's EndpointSlice has no port"
                            : "this pod has no container port",
                     name);
        builder->failed = true;
    }
    return builder->endpoint->ports[index];
}

static int
read_port(struct registration_builder *builder)
{
    const struct service *service = builder->endpoint->service;
    AUTO_FREE char *wanted = get_trimmed(builder, PORT_KEY);
    if (!*wanted) {
        return service->n_ports ? target_port(builder, 0) : 0;
    }
    for (size_t i = 0; i < service->n_ports; i++) {
        if (str_eq(service->ports[i].port.name, wanted)) {
            return target_port(builder, i);
        }
    }

    int number = 0;
    if (!scalar_port(wanted, &number)) {
        builder_reject(
            builder, "InvalidPort", PORT_KEY, wanted,
            "is neither the name of a port of this Service nor a number from 1 to 65535");
        return 0;
    }
    for (size_t i = 0; i < service->n_ports; i++) {
        if (service->ports[i].port.number == number) {
            return target_port(builder, i);
        }
    }
    return number;
}

static void
add_weights(struct registration_builder *builder, json_object *body)
{
    AUTO_FREE char *text = get_trimmed(builder, WEIGHT_KEY);
    int64_t weight;
    if (scalar_int(text, 1, 65535, &weight)) {
        json_object *weights = js_ensure_object(body, "Weights");
        js_set_int(weights, "Passing", weight);
        js_set_int(weights, "Warning", 1);
    } else if (*text) {
        builder_reject(builder, "InvalidWeight", WEIGHT_KEY, text,
                       "is not a whole number from 1 to 65535");
    }
}

static json_object *
make_tags(const struct registration_builder *builder)
{
    json_object *tags = json_object_new_array();
    if (!str_empty(builder->options->plain_tag)) {
        js_append_string(tags, builder->options->plain_tag);
    }
    tags_add_annotated(builder, CONSUL_KEY("service-tags"), tags);
    tags_add_extra(builder, tags);
    return tags;
}

/* There is no pod-name: a mesh pod's init container counts the instances that have it. */
static json_object *
make_meta(struct registration_builder *builder)
{
    const struct pod *pod = builder->pod;
    json_object *meta = json_object_new_object();
    js_set_string(meta, "managed-by", MESHLET_OWNER);
    js_set_string(meta, "external-source", "kubernetes");
    js_set_string(meta, "external-k8s-ns", pod->meta.ns);
    js_set_string(meta, "external-k8s-ref-kind", "Pod");
    js_set_string(meta, "external-k8s-ref-name", pod->meta.name);
    js_set_nonempty(meta, "external-k8s-node-name", pod->node);

    const struct service *service = builder->endpoint->service;
    for (size_t i = 0; i < service->n_ports; i++) {
        if (*service->ports[i].port.name && builder->endpoint->ports[i]) {
            AUTO_FREE char *key = xasprintf("port-%s", service->ports[i].port.name);
            js_set_format(meta, key, "%d", builder->endpoint->ports[i]);
        }
    }
    tags_complete_meta(builder, meta);
    return meta;
}

void
plain_build(const struct registration_builder *blank, const struct endpoint *endpoint,
            struct registrations *results)
{
    const struct service *service = endpoint->service;
    if (blank->options->plain == PLAIN_OFF || service_is_ignored(service)) {
        return;
    }
    struct registration_builder builder = *blank;
    builder.endpoint = endpoint;
    builder.annotations = &service->meta.annotations;
    builder.source = service_ref(service);

    /* With sync.plain=all only a valid "false" keeps a Service out; else a malformed value may
     * have been meant either way, and what is registered stays. */
    if (!builder_bool(&builder, SYNC_KEY, builder.options->plain == PLAIN_ALL)) {
        if (builder.failed) {
            strlist_add_new(&results->failed, service->meta.name);
        }
        return;
    }
    builder.failed = false;

    AUTO_FREE char *name = read_name(&builder);
    AUTO_JSON json_object *tags = make_tags(&builder);
    AUTO_JSON json_object *meta = make_meta(&builder);
    char *id =
        xasprintf("%s_%s_%s", builder.pod->meta.ns, builder.pod->meta.name, service->meta.name);
    struct registration registration = builder_registration(&builder, id, name);
    registration.service = builder_body(&builder, &registration, read_port(&builder), tags, meta);
    add_weights(&builder, registration.service);
    builder_add_ttl_check(&builder, &registration);
    builder_commit(&builder, &registration, results);
}
