/* A run attaches routes to parents, lets each claim its names, and then admits them, oldest first.
 */
#include "consul/routes/plan.h"

#include <stdlib.h>

#include "consul/routes/backends.h"
#include "consul/routes/bindings.h"
#include "consul/routes/service-parent.h"
#include "k8s/gateway/hostname.h"
#include "k8s/util/text.h"

/* The compiler's side of a struct plan_parent. */
struct parent {
    struct plan_parent *plan;
    const struct gateway *gateway; /* NULL for a Service. */
    const struct claim *claim;
    struct tables *tables; /* These two once the claim is judged. */
    struct emitter *emitter;
    const char *excess;                    /* Why its entries must stay as they are, or NULL. */
    const struct httproute **last_counted; /* For each listener. */
};

/* The compiler's side of a struct binding. */
struct member {
    const struct binding *binding;
    struct table_route route;
    struct parent *parent;     /* A Service's is known only once its name is. */
    const struct claim *claim; /* For a Service parent. */
    struct service_parent service;
    bool has_claimed; /* Its backends' names. */
};

struct compiler {
    const struct route_inputs *in;
    const struct route_plan *previous;
    struct route_plan *plan;
    struct claims *claims;
    struct protocols *protocols;
    struct subsets *subsets;
    struct backends *backends;

    struct dict parents;  /* struct parent, by id. */
    struct dict gateways; /* The same, by their Gateway's key. */
    struct dict built;    /* size_t: the bytes of routers made in this run, by namespace. */
    struct bindings bindings;
    struct member *members; /* One for each, and then one of zeroes. */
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

    if (gateway->bad_extra_port) {
        warnings_add(&plan->warnings, REASON_INVALID_EXTRA_PORTS, "%s", gateway->bad_extra_port);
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
add_members(struct compiler *c)
{
    c->members = xcalloc(c->bindings.count + 1, sizeof *c->members);
    for (size_t i = 0; i < c->bindings.count; i++) {
        const struct binding *binding = &c->bindings.items[i];
        struct member *member = &c->members[i];
        *member =
            (struct member){binding, .route = {.route = binding->route, .rank = binding->rank}};
        if (binding->route) {
            backends_check(c->backends, binding->route, &binding->attachment->resolved);
        }
        if (binding->gateway) {
            member->parent = dict_get(&c->gateways, binding->gateway->object.meta.key);
        } else if ((binding->route || binding->keep) && !binding->attachment->accepted.reason) {
            member->service =
                service_parent_check(c->in, binding->service, binding->ref, binding->attachment);
            if (!binding->attachment->accepted.reason) {
                member->claim = claims_add_service(c->claims, binding->service);
            }
        }
    }
}

static size_t *
built_for(struct compiler *c, const char *ns)
{
    if (!dict_has(&c->built, ns)) {
        dict_put(&c->built, ns, xcalloc(1, sizeof(size_t)));
    }
    return dict_get(&c->built, ns);
}

/* Returns a namespace with unreadable routes whose backends the router leads to, or NULL. */
static const char *
find_unknown_user(const struct compiler *c, const struct config_entry *router)
{
    DICT_FOR_EACH (ns, c->in->unknown_routes) {
        for (size_t i = 0; router && i < router->uses.count; i++) {
            if (str_starts(str_after(router->uses.items[i], ns->key), "/")) {
                return ns->key;
            }
        }
    }
    return NULL;
}

/* A guest's routes that cannot be read keep the hostnames that they have to themselves. */
static void
keep_unknown_guests(const struct compiler *c, struct parent *parent, const struct config_entry *own)
{
    for (size_t i = 0; i < own->n_hosts; i++) {
        const struct entry_host *host = &own->hosts[i];
        const char *ns =
            find_unknown_user(c, entry_cache_find(c->in->entry_cache, ENTRY_ROUTER, host->service));
        for (size_t j = 0; ns && j < parent->gateway->n_listeners; j++) {
            struct landing landing = {&parent->gateway->listeners[j], host->hostname, false};
            struct landings one = {&landing, 1};
            if (!landing.listener->refusal && landing.listener->port == host->port &&
                hostname_covers(landing.listener->hostname, host->hostname)) {
                attach_find_shadows(parent->gateway, &one);
                tables_keep(parent->tables, &one, ns);
            }
        }
    }
}

/* Once every route that may block it has been seen. */
static void
settle_parent(struct compiler *c, struct parent *parent)
{
    struct plan_parent *plan = parent->plan;
    enum entry_kind kind = parent->gateway ? ENTRY_GATEWAY : ENTRY_ROUTER;
    plan->name = xstrdup(claim_name(parent->claim));
    const struct config_entry *own = entry_cache_find(c->in->entry_cache, kind, plan->name);
    if (own && !parent->excess &&
        namespace_is_among(c->in->unknown_routes, claim_namespace(parent->claim))) {
        parent->excess = "its namespace has HTTPRoutes that are too many or too large to read";
    }
    if (own && !own->ours) {
        finding_set(&plan->blocked, REASON_FOREIGN_ENTRY, FOREIGN_MESSAGE, own->key);
    } else if (parent->excess && !plan->accepted.reason) {
        finding_set(&plan->blocked, REASON_OVER_BUDGET, "%s; its config entries stay as they are",
                    parent->excess);
        if (own) {
            dict_put(&c->plan->kept, own->key, NULL);
        }
    }
    parent->tables = tables_create(parent->gateway);
    if (own && parent->gateway && c->in->unknown_routes && dict_count(c->in->unknown_routes)) {
        keep_unknown_guests(c, parent, own);
    }
    parent->emitter = emitter_create(&(struct emitter_spec){
        .inputs = c->in,
        .previous = c->previous ? &c->previous->entries : NULL,
        .entries = &c->plan->entries,
        .kept = &c->plan->kept,
        .built = built_for(c, claim_namespace(parent->claim)),
        .batch = plan->blocked.reason ? NULL : &plan->batch,
        .id = plan->id,
        .claim = parent->claim,
        .protocol =
            parent->gateway ? "http" : protocols_choose(c->protocols, plan->name, NULL).name,
        .gateway = parent->gateway,
        .subsets = c->subsets,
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
    AUTO_FREE char *refusal = claims_judge(c->claims, parent->claim, &plan->batch.waiting);
    if (refusal) {
        finding_set(&plan->accepted, REASON_NAME_CONFLICT, "%s", refusal);
    }
}

static const char *
given_protocol(const struct compiler *c, const struct claim *claim)
{
    return str_or(entry_cache_protocol(c->in->entry_cache, claim_name(claim)), "http");
}

static bool
is_http(const char *protocol)
{
    return str_eq(protocol, "http") || str_eq(protocol, "http2") || str_eq(protocol, "grpc");
}

static void
judge_service_parent(struct compiler *c, struct member *member)
{
    struct attachment *attachment = member->binding->attachment;
    const struct claim *claim = member->claim;
    const char *protocol = given_protocol(c, claim);
    AUTO_FREE char *refusal = claims_judge(c->claims, claim, &attachment->waiting);
    if (refusal) {
        finding_set(&attachment->accepted, REASON_NAME_CONFLICT, "%s", refusal);
    } else if (!is_http(protocol)) {
        finding_set(&attachment->accepted, REASON_UNSUPPORTED_VALUE,
                    "the Consul service %s has the protocol %s; routes need http, http2 or grpc "
                    "in its service-defaults",
                    claim_name(claim), protocol);
    } else {
        member->parent =
            ensure_parent(c, "Service", claim_namespace(claim), claim_lower_name(claim));
        member->parent->claim = member->parent->claim ? member->parent->claim : claim;
        const char *wish = member->service.protocol;
        struct service_protocol chosen = protocols_choose(c->protocols, claim_name(claim), wish);
        if (wish && chosen.is_ours && !str_eq(chosen.name, wish)) {
            warnings_add(
                &attachment->warnings, REASON_PROTOCOL_NOT_APPLIED,
                "the appProtocol of Service %s asks for %s, but routes already use it as %s",
                member->binding->service->meta.key, wish, chosen.name);
        }
        member->parent->plan->batch.waiting |= attachment->waiting;
    }
}

/* The claim to the name of the route's parent, or NULL if it is turned away there. */
static const struct claim *
standing_claim(const struct compiler *c, const struct member *member)
{
    const struct claim *claim = member->parent ? member->parent->claim : member->claim;
    if (!claim || !member->binding->route || member->binding->attachment->accepted.reason) {
        return NULL;
    }
    bool waiting = false;
    AUTO_FREE char *refusal = claims_judge(c->claims, claim, &waiting);
    bool routable = member->parent || is_http(given_protocol(c, claim));
    return routable && !refusal ? claim : NULL;
}

/* A route that its parent turns away must not take a name from another namespace.  A backend's
 * claim can win a parent's name back for its namespace, hence the rounds. */
static void
claim_backends(struct compiler *c)
{
    for (bool again = true; again;) {
        again = false;
        for (struct member *member = c->members; member->binding; member++) {
            const struct claim *claim = member->has_claimed ? NULL : standing_claim(c, member);
            if (claim) {
                backends_claim(c->backends, member->binding->route, claim_is_unknown(claim));
                member->has_claimed = again = true;
            }
        }
    }
}

static void
judge_member(struct compiler *c, struct member *member)
{
    const struct binding *binding = member->binding;
    struct attachment *attachment = binding->attachment;
    if (member->claim) {
        judge_service_parent(c, member);
    } else if (member->parent) {
        const struct plan_parent *gateway = member->parent->plan;
        finding_copy(&attachment->accepted, &gateway->accepted);
        attachment->waiting = gateway->accepted.reason && gateway->batch.waiting;
    }
    if (member->parent && !attachment->accepted.reason && binding->keep == KEEP_PARENT) {
        member->parent->excess = str_or(member->parent->excess, binding->excess);
    }
}

static void
count_on_listeners(struct parent *parent, const struct binding *binding)
{
    for (size_t i = 0; parent->gateway && i < binding->landings.count; i++) {
        size_t index = (size_t) (binding->landings.items[i].listener - parent->gateway->listeners);
        parent->plan->listeners[index].n_routes += parent->last_counted[index] != binding->route;
        parent->last_counted[index] = binding->route;
    }
}

static void
serve(struct compiler *c, struct member *member)
{
    const struct binding *binding = member->binding;
    struct attachment *attachment = binding->attachment;
    struct parent *parent = member->parent;
    attachment->served = httproute_ref(binding->route);
    tables_add(parent->tables, &member->route, &binding->landings, &attachment->hosts);
    count_on_listeners(parent, binding);

    backends_resolve(c->backends, &member->route, parent->emitter, attachment);
    if (member->service.virtual_ip) {
        strlist_add_new(&parent->plan->virtual_ips, member->service.virtual_ip);
    }
    parent->plan->batch.waiting |= attachment->waiting;
}

static void
admit(struct compiler *c, struct member *member)
{
    const struct binding *binding = member->binding;
    struct attachment *attachment = binding->attachment;
    if (attachment->accepted.reason) {
        attachment->is_kept = false;
        return;
    } else if (binding->route) {
        serve(c, member);
    } else if (binding->keep == KEEP_PARENT && binding->published) {
        attachment->served = httproute_ref(binding->published);
    } else if (binding->keep == KEEP_HOSTS) {
        tables_keep(member->parent->tables, &binding->landings, binding->ns);
    }

    /* A route that has not changed is not to blame: its parent tells of the excess. */
    if (!binding->excess || (binding->keep && !attachment->is_kept)) {
        attachment->parent = member->parent->plan;
    } else {
        finding_set(&attachment->accepted, REASON_OVER_BUDGET, "%s%s%s", binding->excess,
                    binding->keep == KEEP_HOSTS ? "; on the hostnames that it has to itself, "
                    : attachment->is_kept       ? "; "
                                                : "",
                    attachment->is_kept ? STANDING_KEPT : "");
    }
}

static void
report_unreachable(const struct member *member)
{
    const struct httproute *route = member->route.route;
    for (size_t i = 0; member->route.fates && i < route->n_rules; i++) {
        const struct rule_fate *fate = &member->route.fates[i];
        if (!fate->reachable && fate->rival) {
            bool own = fate->rival == route;
            warnings_add(
                &member->binding->attachment->warnings, REASON_UNREACHABLE_RULE,
                "rule %zu can never match: rule %td%s%s comes first, and takes its requests", i + 1,
                fate->rival_rule - fate->rival->rules + 1, own ? "" : " of HTTPRoute ",
                own ? "" : fate->rival->object.meta.key);
        }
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
    for (struct member *member = c->members; member->binding; member++) {
        free(member->route.fates);
        strlist_clear(&member->route.uses);
    }
    free(c->members);
    bindings_clear(&c->bindings);
    dict_clear(&c->built, free);
    dict_clear(&c->gateways, NULL);
    dict_clear(&c->parents, parent_destroy);
    backends_destroy(c->backends);
    subsets_destroy(c->subsets);
    protocols_destroy(c->protocols);
    claims_destroy(c->claims);
}

struct route_plan *
route_plan_compile(const struct route_inputs *inputs, const struct route_plan *previous)
{
    struct compiler c = {.in = inputs, .previous = previous, .plan = xcalloc(1, sizeof *c.plan)};
    c.claims = claims_create(inputs, &c.plan->name_trouble);
    c.protocols = protocols_create(inputs->entry_cache);
    c.subsets = subsets_create(inputs->entry_cache);
    c.backends = backends_create(inputs, c.claims, c.protocols);
    check_support(&c);

    attach_gateways(&c);
    c.bindings = bindings_make(inputs, &c.plan->unsupported, previous ? &previous->routes : NULL,
                               &c.plan->routes);
    c.plan->charged_bytes = c.bindings.charged_bytes;
    add_members(&c);
    claim_backends(&c);

    DICT_FOR_EACH (gateway, &c.gateways) {
        if (((struct parent *) gateway->value)->claim) {
            judge_gateway(&c, gateway->value);
        }
    }
    for (struct member *member = c.members; member->binding; member++) {
        judge_member(&c, member);
    }
    DICT_FOR_EACH (parent, &c.parents) {
        if (((struct parent *) parent->value)->claim) {
            settle_parent(&c, parent->value);
        }
    }
    for (struct member *member = c.members; member->binding; member++) {
        admit(&c, member);
    }
    DICT_FOR_EACH (item, &c.parents) {
        struct parent *parent = item->value;
        if (!parent->plan->accepted.reason && !emitter_finish(parent->emitter, parent->tables)) {
            parent->plan->batch.waiting = c.plan->unfinished = true;
        }
    }
    for (const struct member *member = c.members; member->binding; member++) {
        report_unreachable(member);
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
    free(parent->blocked.message);
    warnings_clear(&parent->warnings);
    strlist_clear(&parent->virtual_ips);
    free(parent->name);
    free(parent->id);
    free(parent);
}

void
route_plan_destroy(struct route_plan *plan)
{
    if (plan) {
        dict_clear(&plan->routes, route_verdict_destroy);
        dict_clear(&plan->gateways, NULL);
        dict_clear(&plan->parents, plan_parent_destroy);
        dict_clear(&plan->entries, entry_unref);
        free(plan->name_trouble);
        dict_clear(&plan->kept, NULL);
        free(plan->unsupported.message);
        free(plan);
    }
}

bool
route_plan_drops(const struct route_plan *plan, const struct config_entry *entry,
                 const struct entry_cache *cache)
{
    return !plan->unsupported.reason && !dict_has(&plan->kept, entry->key) &&
           entry_is_orphan(entry, &plan->entries, cache);
}
