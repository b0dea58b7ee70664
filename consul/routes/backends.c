#include "consul/routes/backends.h"

#include <stdlib.h>

#include "consul/routes/render.h"
#include "k8s/gateway/grants.h"
#include "k8s/util/text.h"

struct backends {
    const struct route_inputs *in;
    struct claims *claims;
    struct grant_index *grants;
};

struct backends *
backends_create(const struct route_inputs *inputs, struct claims *claims)
{
    struct backends *backends = xmalloc(sizeof *backends);
    *backends = (struct backends){.in = inputs, .claims = claims, .grants = grant_index_create()};
    grant_index_add(backends->grants, inputs->grants);
    grant_index_add(backends->grants, inputs->policies);
    return backends;
}

void
backends_destroy(struct backends *backends)
{
    if (backends) {
        grant_index_destroy(backends->grants);
        free(backends);
    }
}

/* Permission comes before existence, so that a status tells nothing of another namespace. */
static const struct service *
find_service(const struct backends *backends, const struct httproute *route,
             const struct backend_ref *backend, struct finding *finding)
{
    const char *route_ns = route->object.meta.ns;
    if (backend->foreign_kind) {
        AUTO_FREE char *quoted = str_quote(backend->foreign_kind);
        finding_set(finding, REASON_INVALID_KIND, "a backend must be a Service, not %s", quoted);
        return NULL;
    } else if (!grant_index_permits(backends->grants, route_ns, backend)) {
        finding_set(finding, REASON_REF_NOT_PERMITTED,
                    "no ReferenceGrant in namespace %s lets HTTPRoutes of %s refer to Service %s",
                    backend->ns, route_ns, backend->name);
        return NULL;
    }
    const struct service *service = dict_get(backends->in->services, backend->key);
    if (!service) {
        finding_set(finding, REASON_BACKEND_NOT_FOUND, "Service %s does not exist", backend->key);
    }
    return service;
}

void
backends_check(const struct backends *backends, const struct httproute *route,
               struct finding *resolved)
{
    for (size_t i = 0; i < route->n_rules; i++) {
        const struct rule *rule = &route->rules[i];
        for (size_t j = 0; j < rule->n_backends; j++) {
            find_service(backends, route, &rule->backends[j], resolved);
        }
    }
}

void
backends_claim(struct backends *backends, const struct httproute *route, bool provisional)
{
    struct finding told_already = {0};
    for (size_t i = 0; i < route->n_rules; i++) {
        const struct rule *rule = &route->rules[i];
        AUTO_FREE char *fault = render_rule_fault(backends->in->version, rule);
        for (size_t j = 0; !fault && j < rule->n_backends; j++) {
            const struct service *service =
                find_service(backends, route, &rule->backends[j], &told_already);
            if (service) {
                claims_add_backend(backends->claims, service, NULL, provisional);
            }
        }
    }
    free(told_already.message);
}

/* Returns the backend's Consul name, or NULL if it is invalid. */
static const char *
resolve_backend(struct backends *backends, struct table_route *route, struct emitter *emitter,
                const struct backend_ref *backend, const struct backends_report *report)
{
    const struct service *service = find_service(backends, route->route, backend, report->resolved);
    if (!service) {
        return NULL;
    }
    const struct claim *claim = claims_of_backend(backends->claims, service, NULL);
    AUTO_FREE char *refusal = claims_judge(backends->claims, claim, report->waiting);
    if (refusal) {
        finding_set(report->resolved, REASON_NAME_CONFLICT, "Service %s: %s", backend->key,
                    refusal);
        return NULL;
    }

    const char *name = claim_name(claim);
    const char *given = entry_cache_protocol(backends->in->entry_cache, name);
    if (!str_eq(str_or(given, "http"), emitter_protocol(emitter))) {
        finding_set(report->resolved, REASON_UNSUPPORTED_PROTOCOL,
                    "the Consul service %s has %s%s, and its parent has %s; set the same one in "
                    "its service-defaults",
                    name, given ? "the protocol " : "no protocol of its own", str_or(given, ""),
                    emitter_protocol(emitter));
        return NULL;
    } else if (!backend->weight) {
        return name;
    }

    /* Consul would refuse the whole router for this one backend, and with it the other routes. */
    const char *refused = given ? NULL : emitter_add_defaults(emitter, name);
    if (refused) {
        finding_set(report->resolved, REASON_UNSUPPORTED_PROTOCOL, "%s", refused);
        return NULL;
    }
    claim_add_use(claim, &route->uses);
    return name;
}

static char *
describe_rule(const struct rule *rule, const char *fault, const struct shares *shares,
              const char *sink)
{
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
        text_puts(&text, sink);
    }
    if (fault) {
        text_format(&text, " (%s)", fault);
    }
    return text_steal(&text);
}

void
backends_resolve(struct backends *backends, struct table_route *route, struct emitter *emitter,
                 const struct backends_report *report)
{
    const char *sink = emitter_sink(emitter);
    route->destinations = xcalloc(route->route->n_rules, sizeof *route->destinations);
    for (size_t i = 0; i < route->route->n_rules; i++) {
        const struct rule *rule = &route->route->rules[i];
        AUTO_FREE char *fault = render_rule_fault(backends->in->version, rule);
        struct shares shares;
        shares.count = 0;
        for (size_t j = 0; !fault && j < rule->n_backends; j++) {
            const char *name =
                resolve_backend(backends, route, emitter, &rule->backends[j], report);
            weights_add(&shares, name ? name : sink, rule->backends[j].weight);
        }
        weights_apportion(&shares);

        route->destinations[i] = shares.count > 1 ? emitter_add_splitter(emitter, &shares)
                                 : shares.count   ? shares.items[0].service
                                                  : sink;
        if (report->trace) {
            strlist_take(report->trace, describe_rule(rule, fault, &shares, sink));
        }
    }
}
