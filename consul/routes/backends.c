#include <stdlib.h>

#include "consul/routes/compile.h"
#include "k8s/util/text.h"

static void
index_grants(struct compiler *c, const struct dict *grants)
{
    DICT_FOR_EACH (item, grants) {
        const struct grant *grant = item->value;
        const void **list = dict_get(&c->grants, grant->meta.ns);
        size_t count = 0;
        while (list && list[count]) {
            count++;
        }
        list = xrealloc(list, (count + 2) * sizeof *list);
        list[count] = grant;
        list[count + 1] = NULL;
        dict_put(&c->grants, grant->meta.ns, list);
    }
}

void
backends_index_grants(struct compiler *c)
{
    index_grants(c, c->in->grants);
    index_grants(c, c->in->policies);
}

static bool
is_permitted(const struct compiler *c, const char *route_ns, const struct backend_ref *backend)
{
    for (const void **list = dict_get(&c->grants, backend->ns); list && *list; list++) {
        const struct grant *grant = *list;
        if (strlist_has(&grant->namespaces, route_ns) &&
            (grant->all_services || strlist_has(&grant->services, backend->name))) {
            return true;
        }
    }
    return str_eq(route_ns, backend->ns);
}

/* Permission comes before existence, so that a status tells nothing of another namespace. */
static const struct service *
find_service(const struct compiler *c, const struct binding *binding,
             const struct backend_ref *backend, struct finding *finding)
{
    const char *route_ns = binding->route->object.meta.ns;
    if (backend->foreign_kind) {
        AUTO_FREE char *quoted = str_quote(backend->foreign_kind);
        finding_set(finding, "InvalidKind", "a backend must be a Service, not %s", quoted);
        return NULL;
    } else if (!is_permitted(c, route_ns, backend)) {
        finding_set(finding, "RefNotPermitted",
                    "no ReferenceGrant in namespace %s lets HTTPRoutes of %s refer to Service %s",
                    backend->ns, route_ns, backend->name);
        return NULL;
    }
    const struct service *service = dict_get(c->in->services, backend->key);
    if (!service) {
        finding_set(finding, "BackendNotFound", "Service %s does not exist", backend->key);
    }
    return service;
}

void
backends_check(struct compiler *c, struct binding *binding)
{
    for (size_t i = 0; i < binding->route->n_rules; i++) {
        const struct rule *rule = &binding->route->rules[i];
        for (size_t j = 0; j < rule->n_backends; j++) {
            find_service(c, binding, &rule->backends[j], &binding->attachment->resolved);
        }
    }
}

void
backends_claim(struct compiler *c, struct binding *binding, bool provisional)
{
    for (size_t i = 0; i < binding->route->n_rules; i++) {
        const struct rule *rule = &binding->route->rules[i];
        AUTO_FREE char *fault = attach_rule_fault(c, rule);
        for (size_t j = 0; !fault && j < rule->n_backends; j++) {
            const struct service *service =
                find_service(c, binding, &rule->backends[j], &binding->attachment->resolved);
            if (service) {
                bool is_first = !dict_has(&c->service_claims, service->meta.key);
                struct name_claim *claim = claim_service(c, service);
                claim->provisional = provisional && (is_first || claim->provisional);
            }
        }
    }
    binding->has_claimed = true;
}

const char *
backends_protocol(const struct compiler *c, const char *name, bool *ours)
{
    const struct config_entry *own = entry_cache_find(c->in->entry_cache, ENTRY_DEFAULTS, name);
    const struct config_entry *global =
        own ? NULL : entry_cache_find(c->in->entry_cache, ENTRY_PROXY_DEFAULTS, "global");
    *ours = own ? own->ours : !global || str_empty(global->protocol);
    return *ours ? "http" : str_or((own ? own : global)->protocol, "unknown");
}

/* Returns the backend's Consul name, or NULL if it is invalid. */
static const char *
resolve_backend(struct compiler *c, struct binding *binding, const struct backend_ref *backend)
{
    struct attachment *attachment = binding->attachment;
    struct parent *parent = binding->parent;
    const struct service *service = find_service(c, binding, backend, &attachment->resolved);
    if (!service) {
        return NULL;
    }
    const struct name_claim *claim = claim_service(c, service);
    AUTO_FREE char *refusal = claim_judge(c, claim, &attachment->waiting);
    if (refusal) {
        finding_set(&attachment->resolved, "NameConflict", "Service %s: %s", backend->key, refusal);
        return NULL;
    }

    bool ours = false;
    const char *protocol = backends_protocol(c, claim->name, &ours);
    if (!str_eq(protocol, parent->protocol)) {
        finding_set(&attachment->resolved, "UnsupportedProtocol",
                    "the Consul service %s has %s%s, and its parent has %s; set the same one in "
                    "its service-defaults",
                    claim->name, ours ? "no protocol of its own" : "the protocol ",
                    ours ? "" : protocol, parent->protocol);
        return NULL;
    } else if (!backend->weight) {
        return claim->name;
    }

    /* Consul would refuse the whole router for this one backend, and with it the other routes. */
    const char *refused = ours ? emit_defaults(c, parent, claim->name) : NULL;
    if (refused) {
        finding_set(&attachment->resolved, "UnsupportedProtocol", "%s", refused);
        return NULL;
    }
    claim_add_use(claim, &binding->uses);
    return claim->name;
}

static void
trace_rule(struct binding *binding, size_t index, const char *fault, const struct shares *shares)
{
    const struct rule *rule = &binding->route->rules[index];
    struct text text = {0};
    for (size_t i = 0; i < rule->n_matches; i++) {
        AUTO_FREE char *match = match_describe(&rule->matches[i]);
        text_format(&text, "%s%s", i ? " or " : "", match);
    }
    text_puts(&text, rule->n_matches ? " -> " : "left out");
    for (size_t i = 0; i < shares->count; i++) {
        const struct share *share = &shares->items[i];
        text_format(&text, "%s%s", i ? ", " : "", share->service);
        if (shares->count > 1) {
            text_format(&text, " %d.%02d%%", share->points / 100, share->points % 100);
        }
    }
    if (rule->n_matches && !shares->count) {
        text_puts(&text, binding->parent->sink);
    }
    if (fault) {
        text_format(&text, " (%s)", fault);
    }
    strlist_take(&binding->attachment->trace, text_steal(&text));
}

void
backends_resolve(struct compiler *c, struct binding *binding)
{
    const struct httproute *route = binding->route;
    const char *sink = binding->parent->sink;
    binding->destinations = xcalloc(route->n_rules, sizeof *binding->destinations);
    for (size_t i = 0; i < route->n_rules; i++) {
        const struct rule *rule = &route->rules[i];
        AUTO_FREE char *fault = attach_rule_fault(c, rule);
        struct shares shares;
        shares.count = 0;
        for (size_t j = 0; !fault && j < rule->n_backends; j++) {
            const char *name = resolve_backend(c, binding, &rule->backends[j]);
            weights_add(&shares, name ? name : sink, rule->backends[j].weight);
        }
        weights_apportion(&shares);

        binding->destinations[i] = shares.count > 1 ? emit_splitter(c, binding->parent, &shares)
                                   : shares.count   ? shares.items[0].service
                                                    : sink;
        if (str_eq(c->in->traced, route->object.meta.key)) {
            trace_rule(binding, i, fault, &shares);
        }
    }
}
