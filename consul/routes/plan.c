/* A run attaches routes to parents, lets each claim its names, and then admits them, oldest first.
 */
#include "consul/routes/plan.h"

#include <stdlib.h>

#include "consul/routes/backends.h"
#include "k8s/gateway/hostname.h"
#include "k8s/util/text.h"

/* The compiler's side of a struct plan_parent. */
struct parent {
    struct plan_parent *plan;
    const struct gateway *gateway; /* NULL for a Service. */
    const struct claim *claim;
    struct tables *tables; /* These two once the claim is judged. */
    struct emitter *emitter;
    const struct httproute **last_counted; /* For each listener. */
};

/* The compiler's side of a struct attachment. */
struct binding {
    struct table_route member;
    const struct parent_ref *ref;
    struct attachment *attachment;
    struct parent *parent;     /* A Service's is known only once its name is. */
    const struct claim *claim; /* For a Service parent. */
    struct landings landings;
    bool has_claimed; /* Its backends' names. */
};

struct compiler {
    const struct route_inputs *in;
    const struct route_plan *previous;
    struct route_plan *plan;
    struct claims *claims;
    struct backends *backends;

    struct dict parents;  /* struct parent, by id. */
    struct dict gateways; /* The same, by their Gateway's key. */
    struct binding **bindings;
    size_t n_bindings;
};

static struct parent *
ensure_parent(struct compiler *c, const char *kind, const char *ns, const char *name)
{
    AUTO_FREE char *id = xasprintf("%s/%s/%s", kind, ns, name);
    struct parent *parent = dict_get(&c->parents, id);
    if (!parent) {
        parent = xcalloc(1, sizeof *parent);
        parent->plan = xcalloc(1, sizeof *parent->plan);
        parent->plan->index = dict_count(&c->parents);
        dict_put(&c->parents, id, parent);
        dict_put(&c->plan->parents, id, parent->plan);
        parent->plan->id = STEAL(id);
    }
    return parent;
}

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
        finding_set(&plan->resolved, REASON_INVALID_ROUTE_KINDS,
                    "the route kind %s is not supported; only HTTPRoute is",
                    listener->foreign_kind);
    }
}

static void
attach_gateway(struct compiler *c, const struct gateway *gateway)
{
    const struct meta *meta = &gateway->object.meta;
    struct parent *parent = ensure_parent(c, "Gateway", meta->ns, meta->name);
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
        finding_set(&plan->accepted, REASON_LISTENERS_NOT_VALID, "it has no valid HTTP listener");
    }
    if (!plan->accepted.reason) {
        parent->claim = claims_add_gateway(c->claims, gateway);
    }
}

static void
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

static void
attach_to_service(struct compiler *c, struct binding *binding)
{
    const struct parent_ref *ref = binding->ref;
    const struct service *service = dict_get(c->in->services, ref->key);
    struct finding *accepted = &binding->attachment->accepted;
    if (!str_eq(ref->ns, binding->member.route->object.meta.ns)) {
        finding_set(accepted, REASON_UNSUPPORTED_VALUE,
                    "a router applies to all callers, so the route must be in its Service's "
                    "namespace, %s",
                    ref->ns);
    } else if (!service) {
        finding_set(accepted, REASON_NO_MATCHING_PARENT, "Service %s does not exist", ref->key);
    } else if (!accepted->reason) {
        binding->claim = claims_add_service(c->claims, service, false);
        binding->landings = (struct landings){xmalloc(sizeof(struct landing)), 1};
        binding->landings.items[0] = (struct landing){NULL, HOSTNAME_ANY};
    }
}

#define MAX_FAULTS_TOLD 16

static void
check_rules(const struct compiler *c, const struct httproute *route, struct attachment *attachment)
{
    AUTO_TEXT struct text faults = {0};
    size_t n_faults = 0;
    for (size_t i = 0; i < route->n_rules; i++) {
        AUTO_FREE char *fault = backends_rule_fault(c->backends, &route->rules[i]);
        if (fault && n_faults++ < MAX_FAULTS_TOLD) {
            /* The Gateway API prescribes the first two words. */
            text_format(&faults, "%sDropped Rule %zu: %s", faults.length ? "; " : "", i + 1, fault);
        }
    }
    if (n_faults) {
        finding_set(n_faults == route->n_rules ? &attachment->accepted : &attachment->rules,
                    REASON_UNSUPPORTED_VALUE, "%s", text_cstr(&faults));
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
    *binding = (struct binding){
        .member = {.route = route, .rank = rank}, .ref = ref, .attachment = attachment};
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
        binding->landings = attach_route(route, ref, binding->parent->gateway, c->in->namespaces,
                                         &attachment->accepted);
        check_rules(c, route, attachment);
    }
    backends_check(c->backends, route, &attachment->resolved);
}

static int
compare_age(const void *a, const void *b)
{
    return meta_compare_age(*(const struct meta *const *) a, *(const struct meta *const *) b);
}

static void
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

static void
settle_parent(struct compiler *c, struct parent *parent, const struct claim *claim,
              const char *protocol)
{
    struct plan_parent *plan = parent->plan;
    enum entry_kind kind = parent->gateway ? ENTRY_GATEWAY : ENTRY_ROUTER;
    const struct config_entry *own = entry_cache_find(c->in->entry_cache, kind, claim_name(claim));
    if (own && !own->ours) {
        finding_set(&plan->clash, REASON_FOREIGN_ENTRY, FOREIGN_MESSAGE, own->key);
    }
    plan->name = xstrdup(claim_name(claim));
    parent->claim = claim;
    parent->tables = tables_create(parent->gateway);
    parent->emitter = emitter_create(&(struct emitter_spec){
        .inputs = c->in,
        .previous = c->previous ? &c->previous->entries : NULL,
        .entries = &c->plan->entries,
        .batch = plan->clash.reason ? NULL : &plan->batch,
        .id = plan->id,
        .claim = claim,
        .protocol = protocol,
        .is_gateway = parent->gateway != NULL,
    });
}

static void
check_support(struct compiler *c)
{
    if (!consul_supports(c->in->version, CONSUL_ROUTES)) {
        AUTO_FREE char *found = consul_version_format(c->in->version);
        finding_set(&c->plan->unsupported, REASON_UNSUPPORTED_VERSION,
                    "routes need Consul %s or later, and this is %s",
                    consul_feature_since(CONSUL_ROUTES), found);
    } else if (c->in->mirrors_namespaces) {
        finding_set(&c->plan->unsupported, REASON_UNSUPPORTED_VALUE,
                    "routes are not supported with consul.namespace_mirroring");
    }
}

static void
judge_gateway(struct compiler *c, struct parent *parent)
{
    struct plan_parent *plan = parent->plan;
    settle_parent(c, parent, parent->claim, "http");
    AUTO_FREE char *refusal = claims_judge(c->claims, parent->claim, &plan->batch.waiting);
    if (refusal) {
        finding_set(&plan->accepted, REASON_NAME_CONFLICT, "%s", refusal);
    }
}

/* The one that it has, or will have once we give it defaults. */
static const char *
protocol_of(const struct compiler *c, const struct claim *claim)
{
    return str_or(entry_cache_protocol(c->in->entry_cache, claim_name(claim)), "http");
}

static bool
is_http(const char *protocol)
{
    return str_eq(protocol, "http") || str_eq(protocol, "http2") || str_eq(protocol, "grpc");
}

static void
judge_service_parent(struct compiler *c, struct binding *binding)
{
    struct attachment *attachment = binding->attachment;
    const struct claim *claim = binding->claim;
    const char *protocol = protocol_of(c, claim);
    AUTO_FREE char *refusal = claims_judge(c->claims, claim, &attachment->waiting);
    if (refusal) {
        finding_set(&attachment->accepted, REASON_NAME_CONFLICT, "%s", refusal);
    } else if (!is_http(protocol)) {
        finding_set(&attachment->accepted, REASON_UNSUPPORTED_VALUE,
                    "the Consul service %s has the protocol %s; routes need http, http2 or grpc "
                    "in its service-defaults",
                    claim_name(claim), protocol);
    } else {
        binding->parent =
            ensure_parent(c, "Service", claim_namespace(claim), claim_lower_name(claim));
        if (!binding->parent->claim) {
            settle_parent(c, binding->parent, claim, protocol);
        }
    }
}

/* The claim to the name of the binding's parent, or NULL if the route is turned away there. */
static const struct claim *
standing_claim(const struct compiler *c, const struct binding *binding)
{
    const struct claim *claim = binding->parent ? binding->parent->claim : binding->claim;
    if (!claim || binding->attachment->accepted.reason) {
        return NULL;
    }
    bool waiting = false;
    AUTO_FREE char *refusal = claims_judge(c->claims, claim, &waiting);
    bool routable = binding->parent || is_http(protocol_of(c, claim));
    return routable && !refusal ? claim : NULL;
}

/* A route that its parent turns away must not take a name from another namespace.  A backend's
 * claim can win a parent's name back for its namespace, hence the rounds. */
static void
claim_backends(struct compiler *c)
{
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < c->n_bindings; i++) {
            struct binding *binding = c->bindings[i];
            const struct claim *claim = binding->has_claimed ? NULL : standing_claim(c, binding);
            if (claim) {
                backends_claim(c->backends, binding->member.route, claim_is_unknown(claim));
                binding->has_claimed = true;
                again = true;
            }
        }
    }
}

static void
count_on_listeners(const struct binding *binding)
{
    struct parent *parent = binding->parent;
    for (size_t i = 0; parent->gateway && i < binding->landings.count; i++) {
        size_t index = (size_t) (binding->landings.items[i].listener - parent->gateway->listeners);
        parent->plan->listeners[index].n_routes +=
            parent->last_counted[index] != binding->member.route;
        parent->last_counted[index] = binding->member.route;
    }
}

static void
admit(struct compiler *c, struct binding *binding)
{
    struct attachment *attachment = binding->attachment;
    if (!attachment->accepted.reason && binding->claim) {
        judge_service_parent(c, binding);
    } else if (binding->parent) {
        const struct plan_parent *gateway = binding->parent->plan;
        finding_copy(&attachment->accepted, &gateway->accepted);
        attachment->waiting = gateway->accepted.reason && gateway->batch.waiting;
    }
    if (!attachment->accepted.reason && !tables_add(binding->parent->tables, &binding->member,
                                                    &binding->landings, &attachment->hosts)) {
        finding_set(&attachment->accepted, REASON_UNSUPPORTED_VALUE,
                    "with the older routes of %s, this one has more matches or hostnames than "
                    "one config entry can hold",
                    attachment->label);
    }
    if (!attachment->accepted.reason) {
        attachment->parent = binding->parent->plan;
        count_on_listeners(binding);
        bool traced = str_eq(c->in->traced, binding->member.route->object.meta.key);
        struct backends_report report = {&attachment->resolved, &attachment->waiting,
                                         traced ? &attachment->trace : NULL};
        backends_resolve(c->backends, &binding->member, binding->parent->emitter, &report);
        binding->parent->plan->batch.waiting |= attachment->waiting;
    }
}

static void
parent_destroy(void *pointer)
{
    struct parent *parent = pointer;
    tables_destroy(parent->tables);
    emitter_destroy(parent->emitter);
    free(parent->last_counted);
    free(parent);
}

static void
compiler_clear(struct compiler *c)
{
    for (size_t i = 0; i < c->n_bindings; i++) {
        free(c->bindings[i]->landings.items);
        free(c->bindings[i]->member.destinations);
        strlist_clear(&c->bindings[i]->member.uses);
        free(c->bindings[i]);
    }
    free(c->bindings);
    dict_clear(&c->gateways, NULL);
    dict_clear(&c->parents, parent_destroy);
    backends_destroy(c->backends);
    claims_destroy(c->claims);
}

struct route_plan *
route_plan_compile(const struct route_inputs *inputs, const struct route_plan *previous)
{
    struct compiler c = {.in = inputs, .previous = previous, .plan = xcalloc(1, sizeof *c.plan)};
    c.claims = claims_create(inputs, &c.plan->names);
    c.backends = backends_create(inputs, c.claims);
    check_support(&c);

    attach_gateways(&c);
    attach_routes(&c);
    claim_backends(&c);

    DICT_FOR_EACH (gateway, &c.gateways) {
        if (((struct parent *) gateway->value)->claim) {
            judge_gateway(&c, gateway->value);
        }
    }
    for (size_t i = 0; i < c.n_bindings; i++) {
        admit(&c, c.bindings[i]);
    }
    DICT_FOR_EACH (item, &c.parents) {
        struct parent *parent = item->value;
        if (!parent->plan->accepted.reason) {
            emitter_finish(parent->emitter, parent->tables);
        }
    }
    compiler_clear(&c);
    return c.plan;
}

static void
plan_parent_destroy(void *pointer)
{
    struct plan_parent *parent = pointer;
    free(parent->batch.entries);
    for (size_t i = 0; i < parent->n_listeners; i++) {
        free(parent->listeners[i].name);
        free(parent->listeners[i].accepted.message);
        free(parent->listeners[i].resolved.message);
    }
    free(parent->listeners);
    free(parent->accepted.message);
    free(parent->clash.message);
    free(parent->name);
    free(parent->id);
    free(parent);
}

static void
verdict_destroy(void *pointer)
{
    struct route_verdict *verdict = pointer;
    for (size_t i = 0; i < verdict->count; i++) {
        struct attachment *attachment = &verdict->attachments[i];
        free(attachment->ref);
        free(attachment->label);
        free(attachment->accepted.message);
        free(attachment->resolved.message);
        free(attachment->rules.message);
        strlist_clear(&attachment->hosts);
        strlist_clear(&attachment->trace);
    }
    free(verdict->attachments);
    free(verdict);
}

void
route_plan_destroy(struct route_plan *plan)
{
    if (plan) {
        dict_clear(&plan->routes, verdict_destroy);
        dict_clear(&plan->gateways, NULL);
        dict_clear(&plan->parents, plan_parent_destroy);
        dict_clear(&plan->entries, entry_unref);
        dict_clear(&plan->names, NULL);
        free(plan->unsupported.message);
        free(plan);
    }
}

bool
route_plan_drops(const struct route_plan *plan, const struct config_entry *entry,
                 const struct entry_cache *cache)
{
    return !plan->unsupported.reason && entry_is_orphan(entry, &plan->entries, cache);
}
