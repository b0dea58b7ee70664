/* Runs the passes that compile.h lists. */
#include <stdlib.h>

#include "consul/routes/compile.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

void
catalog_name_add(struct catalog_name *name, json_object *item)
{
    name_use_add(&name->all, item);
    if (!js_is(item, "ServiceKind", "ingress-gateway")) {
        name_use_add(&name->except_gateways, item);
    }
}

void
catalog_name_clear(struct catalog_name *name)
{
    name_use_clear(&name->all);
    name_use_clear(&name->except_gateways);
}

void
finding_set(struct finding *finding, const char *reason, const char *format, ...)
{
    if (!finding->reason) {
        va_list args;
        va_start(args, format);
        *finding = (struct finding){reason, xvasprintf(format, args)};
        va_end(args);
    }
}

void
finding_copy(struct finding *to, const struct finding *from)
{
    if (from->reason) {
        finding_set(to, from->reason, "%s", from->message);
    }
}

struct parent *
compiler_parent(struct compiler *c, const char *kind, const char *ns, const char *name)
{
    AUTO_FREE char *id = xasprintf("%s/%s/%s", kind, ns, name);
    struct parent *parent = dict_get(&c->parents, id);
    if (!parent) {
        parent = xcalloc(1, sizeof *parent);
        parent->ns = ns;
        parent->plan = xcalloc(1, sizeof *parent->plan);
        parent->plan->index = dict_count(&c->parents);
        dict_put(&c->parents, id, parent);
        dict_put(&c->plan->parents, id, parent->plan);
        parent->plan->id = STEAL(id);
    }
    return parent;
}

static void
settle_parent(struct compiler *c, struct parent *parent, struct name_claim *claim,
              const char *protocol)
{
    enum entry_kind kind = parent->gateway ? ENTRY_GATEWAY : ENTRY_ROUTER;
    const struct config_entry *own = entry_cache_find(c->in->entry_cache, kind, claim->name);
    if (own && !own->ours) {
        finding_set(&parent->plan->clash, FOREIGN_REASON, FOREIGN_MESSAGE, own->key);
    }
    parent->claim = claim;
    parent->protocol = protocol;
    parent->sink = xasprintf(ENTRY_PREFIX "no-backend-%s", protocol);
    parent->plan->name = xstrdup(claim->name);
}

static void
check_support(struct compiler *c)
{
    if (!consul_supports(c->in->version, CONSUL_ROUTES)) {
        AUTO_FREE char *found = consul_version_format(c->in->version);
        finding_set(&c->plan->unsupported, "UnsupportedVersion",
                    "routes need Consul %s or later, and this is %s",
                    consul_feature_since(CONSUL_ROUTES), found);
    } else if (c->in->mirrors_namespaces) {
        finding_set(&c->plan->unsupported, "UnsupportedValue",
                    "routes are not supported with consul.namespace_mirroring");
    }
}

static void
judge_gateway(struct compiler *c, struct parent *parent)
{
    struct plan_parent *plan = parent->plan;
    settle_parent(c, parent, parent->claim, "http");
    AUTO_FREE char *refusal = claim_judge(c, parent->claim, &plan->waiting);
    if (refusal) {
        finding_set(&plan->accepted, "NameConflict", "%s", refusal);
    }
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
    struct name_claim *claim = binding->claim;
    bool ours = false;
    const char *protocol = backends_protocol(c, claim->name, &ours);
    AUTO_FREE char *refusal = claim_judge(c, claim, &attachment->waiting);
    if (refusal) {
        finding_set(&attachment->accepted, "NameConflict", "%s", refusal);
    } else if (!is_http(protocol)) {
        finding_set(&attachment->accepted, "UnsupportedValue",
                    "the Consul service %s has the protocol %s; routes need http, http2 or grpc "
                    "in its service-defaults",
                    claim->name, protocol);
    } else {
        binding->parent = compiler_parent(c, "Service", claim->owner->ns, claim->lower);
        if (!binding->parent->claim) {
            settle_parent(c, binding->parent, claim, protocol);
        }
    }
}

/* The claim to the name of the binding's parent, or NULL if the route is turned away there. */
static const struct name_claim *
standing_claim(const struct compiler *c, const struct binding *binding)
{
    const struct name_claim *claim = binding->parent ? binding->parent->claim : binding->claim;
    if (!claim || binding->attachment->accepted.reason) {
        return NULL;
    }
    bool waiting = false, ours = false;
    AUTO_FREE char *refusal = claim_judge(c, claim, &waiting);
    bool routable = binding->parent || is_http(backends_protocol(c, claim->name, &ours));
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
            const struct name_claim *claim =
                binding->has_claimed ? NULL : standing_claim(c, binding);
            if (claim) {
                backends_claim(c, binding, claim->unknown);
                again = true;
            }
        }
    }
}

static void
count_on_listeners(const struct binding *binding)
{
    struct parent *parent = binding->parent;
    for (size_t i = 0; parent->gateway && i < binding->n_landings; i++) {
        size_t index = (size_t) (binding->landings[i].listener - parent->gateway->listeners);
        parent->plan->listeners[index].n_routes += parent->last_counted[index] != binding->route;
        parent->last_counted[index] = binding->route;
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
        attachment->waiting = gateway->accepted.reason && gateway->waiting;
    }
    if (!attachment->accepted.reason && !tables_add(binding)) {
        finding_set(&attachment->accepted, "UnsupportedValue",
                    "with the older routes of %s, this one has more matches or hostnames than "
                    "one config entry can hold",
                    attachment->label);
    }
    if (!attachment->accepted.reason) {
        attachment->parent = binding->parent->plan;
        count_on_listeners(binding);
        backends_resolve(c, binding);
        binding->parent->plan->waiting |= attachment->waiting;
    }
}

static void
parent_destroy(void *pointer)
{
    struct parent *parent = pointer;
    dict_clear(&parent->tables, tables_destroy_one);
    free(parent->sink);
    free(parent->last_counted);
    free(parent);
}

static void
compiler_clear(struct compiler *c)
{
    for (size_t i = 0; i < c->n_bindings; i++) {
        free(c->bindings[i]->landings);
        free(c->bindings[i]->destinations);
        strlist_clear(&c->bindings[i]->uses);
        free(c->bindings[i]);
    }
    free(c->bindings);
    dict_clear(&c->gateways, NULL);
    dict_clear(&c->parents, parent_destroy);
    dict_clear(&c->winners, NULL);
    dict_clear(&c->service_claims, name_claim_destroy);
    dict_clear(&c->gateway_claims, name_claim_destroy);
    dict_clear(&c->grants, free);
}

struct route_plan *
route_plan_compile(const struct route_inputs *inputs, const struct route_plan *previous)
{
    struct compiler c = {.in = inputs, .previous = previous, .plan = xcalloc(1, sizeof *c.plan)};
    check_support(&c);
    backends_index_grants(&c);

    attach_gateways(&c);
    attach_routes(&c);
    for (size_t i = 0; i < c.n_bindings; i++) {
        backends_check(&c, c.bindings[i]);
    }
    claim_backends(&c);

    DICT_FOR_EACH (gateway, &c.gateways) {
        if (((struct parent *) gateway->value)->claim) {
            judge_gateway(&c, gateway->value);
        }
    }
    for (size_t i = 0; i < c.n_bindings; i++) {
        admit(&c, c.bindings[i]);
    }
    DICT_FOR_EACH (parent, &c.parents) {
        emit_parent(&c, parent->value);
    }
    compiler_clear(&c);
    return c.plan;
}

static void
plan_parent_destroy(void *pointer)
{
    struct plan_parent *parent = pointer;
    free(parent->entries);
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
