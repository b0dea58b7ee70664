#include <stdlib.h>

#include "consul/routes/compile.h"
#include "k8s/gateway/hostname.h"
#include "k8s/util/text.h"

static void
describe_listener(struct plan_listener *plan, const struct listener *listener)
{
    plan->name = xstrdup(listener->name);
    plan->conflicted = listener->conflicted;
    plan->takes_routes = listener->takes_routes;
    if (listener->refusal) {
        finding_set(&plan->accepted, listener->refusal_reason, "%s", listener->refusal);
    }
    if (listener->foreign_kind) {
        finding_set(&plan->resolved, "InvalidRouteKinds",
                    "the route kind %s is not supported; only HTTPRoute is",
                    listener->foreign_kind);
    }
}

static void
attach_gateway(struct compiler *c, const struct gateway *gateway)
{
    const struct meta *meta = &gateway->object.meta;
    struct parent *parent = compiler_parent(c, "Gateway", meta->ns, meta->name);
    struct plan_parent *plan = parent->plan;
    dict_put(&c->gateways, meta->key, parent);
    dict_put(&c->plan->gateways, meta->key, plan);

    parent->gateway = gateway;
    parent->last_counted = xcalloc(gateway->n_listeners + 1, sizeof(const struct httproute *));
    plan->listeners = xcalloc(gateway->n_listeners + 1, sizeof *plan->listeners);
    plan->n_listeners = gateway->n_listeners;
    bool serves = false;
    for (size_t i = 0; i < gateway->n_listeners; i++) {
        describe_listener(&plan->listeners[i], &gateway->listeners[i]);
        serves |= !gateway->listeners[i].refusal;
    }

    finding_copy(&plan->accepted, &c->plan->unsupported);
    if (!serves) {
        finding_set(&plan->accepted, "ListenersNotValid", "it has no valid HTTP listener");
    }
    if (!plan->accepted.reason) {
        parent->claim = claim_gateway(c, gateway);
    }
}

void
attach_gateways(struct compiler *c)
{
    DICT_FOR_EACH (item, c->in->gateways) {
        const struct gateway *gateway = item->value;
        const struct gateway_class *of = dict_get(c->in->classes, gateway->class_name);
        if (of && of->ours) {
            attach_gateway(c, gateway);
        }
    }
}

static bool
listener_allows(const struct compiler *c, const struct parent *parent,
                const struct listener *listener, const char *route_ns)
{
    if (listener->refusal || !listener->takes_routes) {
        return false;
    } else if (listener->from == FROM_SELECTOR) {
        const struct namespace_info *ns = dict_get(c->in->namespaces, route_ns);
        return ns && selector_matches(listener->selector, &ns->meta.labels);
    }
    return listener->from == FROM_ALL || str_eq(route_ns, parent->ns);
}

static void
land(struct binding *binding, const struct listener *listener, const char *hostname)
{
    for (size_t i = 0; hostname && i < binding->n_landings; i++) {
        const struct landing *known = &binding->landings[i];
        if (known->listener == listener && str_eq(known->hostname, hostname)) {
            return;
        }
    }
    if (hostname) {
        binding->landings =
            xgrow(binding->landings, binding->n_landings, sizeof *binding->landings);
        binding->landings[binding->n_landings++] = (struct landing){listener, hostname};
    }
}

/* Far more than the CRDs allow.  Without a limit, one route could make compiling slow. */
#define MAX_HOSTNAMES 256

static void
land_on_listener(struct binding *binding, const struct listener *listener)
{
    const struct strlist *hostnames = &binding->route->hostnames;
    if (!hostnames->count) {
        land(binding, listener, listener->hostname);
    }
    for (size_t i = 0; i < hostnames->count; i++) {
        land(binding, listener, hostname_intersect(listener->hostname, hostnames->items[i]));
    }
}

static void
attach_to_gateway(struct compiler *c, struct binding *binding)
{
    const struct gateway *gateway = binding->parent->gateway;
    const struct httproute *route = binding->route;
    const struct parent_ref *ref = binding->ref;
    struct finding *accepted = &binding->attachment->accepted;
    if (route->bad_hostname) {
        finding_set(accepted, "UnsupportedValue", "the hostname %s is not a valid DNS name",
                    route->bad_hostname);
        return;
    } else if (route->hostnames.count > MAX_HOSTNAMES) {
        finding_set(accepted, "UnsupportedValue", "a route may have at most %d hostnames",
                    MAX_HOSTNAMES);
        return;
    }

    bool selected = false, allowed = false;
    for (size_t i = 0; i < gateway->n_listeners; i++) {
        const struct listener *listener = &gateway->listeners[i];
        if ((!ref->section || str_eq(ref->section, listener->name)) &&
            (!ref->port || ref->port == listener->port)) {
            selected = true;
            if (listener_allows(c, binding->parent, listener, route->object.meta.ns)) {
                allowed = true;
                land_on_listener(binding, listener);
            }
        }
    }
    if (!selected) {
        finding_set(accepted, "NoMatchingParent",
                    "Gateway %s has no listener with that sectionName and port", ref->key);
    } else if (!allowed) {
        finding_set(accepted, "NotAllowedByListeners",
                    "no such listener of Gateway %s takes HTTPRoutes from namespace %s%s", ref->key,
                    route->object.meta.ns,
                    dict_has(c->in->namespaces, route->object.meta.ns)
                        ? ""
                        : " (no selector can match, since that Namespace is unknown)");
    } else if (!binding->n_landings) {
        finding_set(accepted, "NoMatchingListenerHostname",
                    "no such listener of Gateway %s takes any of the route's hostnames", ref->key);
    }
}

static void
attach_to_service(struct compiler *c, struct binding *binding)
{
    const struct parent_ref *ref = binding->ref;
    const struct service *service = dict_get(c->in->services, ref->key);
    struct finding *accepted = &binding->attachment->accepted;
    if (!str_eq(ref->ns, binding->route->object.meta.ns)) {
        finding_set(accepted, "UnsupportedValue",
                    "a router applies to all callers, so the route must be in its Service's "
                    "namespace, %s",
                    ref->ns);
    } else if (!service) {
        finding_set(accepted, "NoMatchingParent", "Service %s does not exist", ref->key);
    } else if (!accepted->reason) {
        binding->claim = claim_service(c, service);
        land(binding, NULL, HOSTNAME_ANY);
    }
}

char *
attach_rule_fault(const struct compiler *c, const struct rule *rule)
{
    if (!rule->fault && filters_modify_headers(&rule->filters) &&
        !consul_supports(c->in->version, CONSUL_HEADER_MODIFIERS)) {
        AUTO_FREE char *found = consul_version_format(c->in->version);
        return xasprintf("header modifiers need Consul %s or later, and this is %s",
                         consul_feature_since(CONSUL_HEADER_MODIFIERS), found);
    }
    return xstrdup_or_null(rule->fault);
}

#define MAX_FAULTS_TOLD 16

static void
check_rules(const struct compiler *c, const struct httproute *route, struct attachment *attachment)
{
    AUTO_TEXT struct text faults = {0};
    size_t n_faults = 0;
    for (size_t i = 0; i < route->n_rules; i++) {
        AUTO_FREE char *fault = attach_rule_fault(c, &route->rules[i]);
        if (fault && n_faults++ < MAX_FAULTS_TOLD) {
            /* The Gateway API prescribes the first two words. */
            text_format(&faults, "%sDropped Rule %zu: %s", faults.length ? "; " : "", i + 1, fault);
        }
    }
    if (n_faults) {
        finding_set(n_faults == route->n_rules ? &attachment->accepted : &attachment->rules,
                    "UnsupportedValue", "%s", text_cstr(&faults));
    }
}

bool
route_plan_owns(const struct route_plan *plan, const struct route_inputs *inputs,
                const struct parent_ref *ref)
{
    if (!ref->is_service) {
        return dict_has(&plan->gateways, ref->key);
    }
    const struct namespace_info *ns = dict_get(inputs->namespaces, ref->ns);
    return ns && str_eq(strmap_get(&ns->meta.labels, ROUTES_LABEL), "true");
}

static void
attach(struct compiler *c, const struct httproute *route, const struct parent_ref *ref,
       struct attachment *attachment, size_t rank)
{
    struct binding *binding = xcalloc(1, sizeof *binding);
    *binding = (struct binding){.route = route, .ref = ref, .attachment = attachment, .rank = rank};
    c->bindings = xgrow(c->bindings, c->n_bindings, sizeof(struct binding *));
    c->bindings[c->n_bindings++] = binding;

    const char *section = ref->is_service ? NULL : ref->section;
    attachment->ref = xstrdup(ref->text);
    attachment->label = xasprintf("%s/%s%s%s", ref->is_service ? "Service" : "Gateway", ref->key,
                                  section ? "/" : "", str_or(section, ""));
    finding_copy(&attachment->accepted, &c->plan->unsupported);
    if (ref->is_service) {
        check_rules(c, route, attachment);
        attach_to_service(c, binding);
    } else {
        binding->parent = dict_get(&c->gateways, ref->key);
        attach_to_gateway(c, binding);
        check_rules(c, route, attachment);
    }
}

static int
compare_age(const void *a, const void *b)
{
    return meta_compare_age(*(const struct meta *const *) a, *(const struct meta *const *) b);
}

void
attach_routes(struct compiler *c)
{
    size_t count = 0;
    AUTO_FREE const void **routes = xcalloc(dict_count(c->in->routes) + 1, sizeof *routes);
    DICT_FOR_EACH (item, c->in->routes) {
        routes[count++] = item->value;
    }
    qsort(routes, count, sizeof *routes, compare_age);

    for (size_t rank = 0; rank < count; rank++) {
        const struct httproute *route = routes[rank];
        struct route_verdict *verdict = NULL;
        for (size_t i = 0; i < route->n_parents; i++) {
            if (!route_plan_owns(c->plan, c->in, &route->parents[i])) {
                continue;
            } else if (!verdict) {
                verdict = xcalloc(1, sizeof *verdict);
                verdict->attachments = xcalloc(route->n_parents, sizeof *verdict->attachments);
                dict_put(&c->plan->routes, route->object.meta.key, verdict);
            }
            attach(c, route, &route->parents[i], &verdict->attachments[verdict->count++], rank);
        }
    }
}
