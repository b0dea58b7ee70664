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
get_trimmed(const struct draft *draft, const char *key)
{
    AUTO_FREE char *copy = xstrdup(str_or(draft_get(draft, key), ""));
    return xstrdup(str_trim(copy));
}

static char *
read_name(struct draft *draft)
{
    const struct meta *service = &draft->endpoint->service->meta;
    AUTO_FREE char *name = get_trimmed(draft, NAME_KEY);
    if (*name) {
        draft_check_name(draft, NAME_KEY, name);
        return STEAL(name);
    }
    return draft->options->namespace_suffix ? xasprintf("%s-%s", service->name, service->ns)
                                            : xstrdup(service->name);
}

/* The pod's port behind the Service's port number 'index'. */
static int
target_port(struct draft *draft, size_t index)
{
    const struct service *service = draft->endpoint->service;
    const struct service_port *port = &service->ports[index];
    if (!draft->endpoint->ports[index]) {
        bool listed = !service->selector.count;
        AUTO_FREE char *name = str_quote(listed ? port->port.name : port->target.name);
        problems_add(draft->problems, pod_ref(draft->pod), "InvalidPort",
                     "port %d of Service %s leads nowhere: %s named %s", port->port.number,
                     service->meta.name,
                     listed ? "this pod's EndpointSlice has no port"
                            : "this pod has no container port",
                     name);
        draft->failed = true;
    }
    return draft->endpoint->ports[index];
}

static int
read_port(struct draft *draft)
{
    const struct service *service = draft->endpoint->service;
    AUTO_FREE char *wanted = get_trimmed(draft, PORT_KEY);
    if (!*wanted) {
        return service->n_ports ? target_port(draft, 0) : 0;
    }
    for (size_t i = 0; i < service->n_ports; i++) {
        if (str_eq(service->ports[i].port.name, wanted)) {
            return target_port(draft, i);
        }
    }

    int number = 0;
    if (!scalar_port(wanted, &number)) {
        draft_reject(draft, "InvalidPort", PORT_KEY, wanted,
                     "is neither the name of a port of this Service nor a number from 1 to 65535");
        return 0;
    }
    for (size_t i = 0; i < service->n_ports; i++) {
        if (service->ports[i].port.number == number) {
            return target_port(draft, i);
        }
    }
    return number;
}

static void
add_weights(struct draft *draft, json_object *body)
{
    AUTO_FREE char *text = get_trimmed(draft, WEIGHT_KEY);
    int64_t weight;
    if (scalar_int(text, 1, 65535, &weight)) {
        json_object *weights = js_ensure_object(body, "Weights");
        js_set_int(weights, "Passing", weight);
        js_set_int(weights, "Warning", 1);
    } else if (*text) {
        draft_reject(draft, "InvalidWeight", WEIGHT_KEY, text,
                     "is not a whole number from 1 to 65535");
    }
}

static json_object *
make_tags(const struct draft *draft)
{
    json_object *tags = json_object_new_array();
    if (!str_empty(draft->options->plain_tag)) {
        js_append_string(tags, draft->options->plain_tag);
    }
    tags_add_annotated(draft, CONSUL_KEY("service-tags"), tags);
    tags_add_extra(draft, tags);
    return tags;
}

/* There is no pod-name: a mesh pod's init container counts the instances that have it. */
static json_object *
make_meta(struct draft *draft)
{
    const struct pod *pod = draft->pod;
    json_object *meta = json_object_new_object();
    js_set_string(meta, "managed-by", MESHLET_MARK);
    js_set_string(meta, "external-source", "kubernetes");
    js_set_string(meta, "external-k8s-ns", pod->meta.ns);
    js_set_string(meta, "external-k8s-ref-kind", "Pod");
    js_set_string(meta, "external-k8s-ref-name", pod->meta.name);
    js_set_nonempty(meta, "external-k8s-node-name", pod->node);

    const struct service *service = draft->endpoint->service;
    for (size_t i = 0; i < service->n_ports; i++) {
        if (*service->ports[i].port.name && draft->endpoint->ports[i]) {
            AUTO_FREE char *key = xasprintf("port-%s", service->ports[i].port.name);
            js_set_format(meta, key, "%d", draft->endpoint->ports[i]);
        }
    }
    tags_complete_meta(draft, meta);
    return meta;
}

void
plain_build(const struct draft *blank, const struct endpoint *endpoint,
            struct registrations *results)
{
    const struct service *service = endpoint->service;
    if (blank->options->plain == PLAIN_OFF || service_is_ignored(service)) {
        return;
    }
    struct draft draft = *blank;
    draft.endpoint = endpoint;
    draft.annotations = &service->meta.annotations;
    draft.source = service_ref(service);

    /* With sync.plain=all only a valid "false" keeps a Service out; else a malformed value may
     * have been meant either way, and what is registered stays. */
    if (!draft_bool(&draft, SYNC_KEY, draft.options->plain == PLAIN_ALL)) {
        if (draft.failed) {
            strlist_add_new(&results->failed, service->meta.name);
        }
        return;
    }
    draft.failed = false;

    AUTO_FREE char *name = read_name(&draft);
    AUTO_JSON json_object *tags = make_tags(&draft);
    AUTO_JSON json_object *meta = make_meta(&draft);
    char *id = xasprintf("%s_%s_%s", draft.pod->meta.ns, draft.pod->meta.name, service->meta.name);
    struct registration registration = draft_registration(&draft, id, name);
    registration.service = draft_body(&draft, &registration, read_port(&draft), tags, meta);
    add_weights(&draft, registration.service);
    draft_add_ttl_check(&draft, &registration);
    draft_commit(&draft, &registration, results);
}
