#include "consul/routes/backends.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "consul/routes/render.h"
#include "k8s/gateway/grants.h"
#include "k8s/util/text.h"

/* Weights are scaled so that a backend's can be divided among its names. */
#define WEIGHT_SCALE 10000

struct backends {
    const struct route_inputs *in;
    struct claims *claims;
    struct protocols *protocols;
    struct grant_index *grants;
};

/* One backendRef, and what is known of it. */
struct backend {
    const struct service *service;
    const struct service_port *port;    /* NULL if it names none that the Service has. */
    const struct census_answer *answer; /* NULL while the pods are unknown. */
    char *plain_name;                   /* Set if its pods outside the mesh go by another name. */
};

/* One route on one parent. */
struct resolution {
    struct backends *backends;
    struct table_route *route;
    struct emitter *emitter;
    struct attachment *attachment;
};

struct backends *
backends_create(const struct route_inputs *inputs, struct claims *claims,
                struct protocols *protocols)
{
    struct backends *backends = xmalloc(sizeof *backends);
    *backends = (struct backends){
        .in = inputs, .claims = claims, .protocols = protocols, .grants = grant_index_create()};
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

static struct backend
look_up(const struct backends *backends, const struct service *service, int64_t port)
{
    const struct route_inputs *in = backends->in;
    struct backend backend = {.service = service};
    for (size_t i = service->n_ports; i--;) {
        const struct named_port *each = &service->ports[i].port;
        if (each->number == port && (!backend.port || each->protocol == 'T')) {
            backend.port = &service->ports[i];
        }
    }
    struct census *census = in->census(in->census_aux, service->meta.ns);
    backend.answer = census ? census_ask(census, service, backend.port) : NULL;

    if (census && backend.answer->outside_mesh && in->namespace_suffix &&
        service_consul_name(service) == service->meta.name) {
        backend.plain_name = xasprintf("%s-%s", service->meta.name, service->meta.ns);
        if (!entry_cache_is_terminated(in->entry_cache, backend.plain_name)) {
            xreplace(&backend.plain_name, NULL);
        }
    }
    return backend;
}

static size_t
count_targets(const struct backend *backend)
{
    return backend->answer ? MAX(backend->answer->count, 1) : 0;
}

/* Without pods in the mesh, a backend leads to the Service's own name, which VMs may serve. */
static struct census_target
get_target(const struct backend *backend, size_t index)
{
    const char *name = str_or(backend->plain_name, service_consul_name(backend->service));
    return backend->answer->count ? backend->answer->targets[index]
                                  : (struct census_target){.name = (char *) name, .weight = 1};
}

void
backends_claim(struct backends *backends, const struct httproute *route, bool provisional)
{
    struct finding told_already = {0};
    for (size_t i = 0; i < route->n_rules; i++) {
        const struct rule *rule = &route->rules[i];
        AUTO_FREE char *fault = render_rule_fault(backends->in->version, rule);
        for (size_t j = 0; !fault && j < rule->n_backends; j++) {
            const struct backend_ref *ref = &rule->backends[j];
            const struct service *service = find_service(backends, route, ref, &told_already);
            struct backend backend =
                service ? look_up(backends, service, ref->port) : (struct backend){0};
            if (service && !backend.answer) { /* Its rivals must wait until the pods are known. */
                claims_add_backend(backends->claims, service, service_consul_name(service), true);
            }
            for (size_t k = 0; k < count_targets(&backend); k++) {
                claims_add_backend(backends->claims, service, get_target(&backend, k).name,
                                   provisional);
            }
            free(backend.plain_name);
        }
    }
    free(told_already.message);
}

static void
check_backend(const struct resolution *r, const struct backend_ref *ref,
              const struct backend *backend)
{
    const struct census_answer *answer = backend->answer;
    struct warnings *warnings = &r->attachment->warnings;
    if (answer->excess) {
        finding_set(&r->attachment->resolved, REASON_OVER_BUDGET,
                    "Service %s does not follow its pods: %s", ref->key, answer->excess);
    } else if (answer->outside_mesh && !entry_cache_is_terminated(r->backends->in->entry_cache,
                                                                  get_target(backend, 0).name)) {
        finding_set(&r->attachment->resolved, REASON_NOT_IN_MESH,
                    "no pod of Service %s has a sidecar, and no terminating gateway serves %s",
                    ref->key, get_target(backend, 0).name);
    }
    if (answer->selector_pending && ref->weight) {
        warnings_add(
            warnings, REASON_SELECTOR_PENDING,
            "the new selector of Service %s selects no ready pod in the mesh, so its share stays "
            "on the pods that it selected before",
            ref->key);
    }
    if (ref->port && !backend->port && backend->service->n_ports) {
        warnings_add(warnings, REASON_PORT_NOT_SERVED, "Service %s has no port %" PRId64, ref->key,
                     ref->port);
    } else if (answer->port_not_served) {
        warnings_add(warnings, REASON_PORT_NOT_SERVED,
                     "port %" PRId64
                     " of Service %s does not lead to the port that its pods have in "
                     "the mesh, where the requests go",
                     ref->port, ref->key);
    }
}

/* Returns false if the service cannot have its parent's protocol. */
static bool
settle_protocol(const struct resolution *r, const struct backend *backend, const char *name,
                bool is_used)
{
    const char *parents = emitter_protocol(r->emitter);
    const char *wish = backend->answer->port_not_served ? NULL : protocol_of_port(backend->port);
    struct service_protocol own =
        protocols_choose(r->backends->protocols, name, str_eq(wish, parents) ? wish : NULL);
    if (!str_eq(own.name, parents)) {
        bool has_none = own.is_ours && str_eq(own.name, "http");
        finding_set(&r->attachment->resolved, REASON_UNSUPPORTED_PROTOCOL,
                    "the Consul service %s has %s%s, and its parent has %s; set the same one in "
                    "its service-defaults, or as its port's appProtocol",
                    name, has_none ? "no protocol of its own" : "the protocol ",
                    has_none ? "" : own.name, parents);
        return false;
    } else if (wish && own.is_ours && !str_eq(wish, parents)) {
        warnings_add(&r->attachment->warnings, REASON_PROTOCOL_NOT_APPLIED,
                     "the appProtocol of Service %s asks for %s, but Consul needs it to have its "
                     "parent's %s",
                     backend->service->meta.key, wish, parents);
    }

    /* Consul would refuse the whole router for this one backend, and with it the other routes. */
    const char *refused = own.is_ours && is_used ? emitter_add_defaults(r->emitter, name) : NULL;
    if (refused) {
        finding_set(&r->attachment->resolved, REASON_UNSUPPORTED_PROTOCOL, "%s", refused);
    }
    return !refused;
}

/* Returns the sink if the target is invalid. */
static struct destination
resolve_target(const struct resolution *r, const struct backend *backend,
               const struct census_target *target, bool is_used)
{
    const struct service *service = backend->service;
    struct destination sink = {emitter_sink(r->emitter), NULL};
    const struct claim *claim = claims_of_backend(r->backends->claims, service, target->name);
    AUTO_FREE char *refusal = claims_judge(r->backends->claims, claim, &r->attachment->waiting);
    if (refusal) {
        finding_set(&r->attachment->resolved, REASON_NAME_CONFLICT, "Service %s: %s",
                    service->meta.key, refusal);
        return sink;
    }
    struct destination to = {claim_name(claim), target->filter ? service->meta.name : NULL};
    if (!settle_protocol(r, backend, to.service, is_used) || !is_used) {
        return sink;
    }

    if (to.subset && !emitter_add_subset(r->emitter, to, service->meta.ns, target->filter)) {
        AUTO_FREE char *key = entry_key(ENTRY_RESOLVER, to.service);
        finding_set(&r->attachment->resolved, REASON_FOREIGN_ENTRY,
                    "Service %s needs a subset, but " FOREIGN_MESSAGE, service->meta.key, key);

        /* A Service's own name stands for it well enough; another's would mix up versions. */
        if (strcasecmp(to.service, service_consul_name(service)) != 0) {
            return sink;
        }
        to.subset = NULL;
    }
    claim_add_use(claim, &r->route->uses);
    return to;
}

static void
resolve_backend(const struct resolution *r, const struct backend_ref *ref, struct shares *shares)
{
    const struct service *service =
        find_service(r->backends, r->route->route, ref, &r->attachment->resolved);
    struct backend backend =
        service ? look_up(r->backends, service, ref->port) : (struct backend){0};
    if (!backend.answer) {
        r->attachment->waiting |= service != NULL;
        weights_add(shares, (struct destination){emitter_sink(r->emitter), NULL},
                    ref->weight * WEIGHT_SCALE);
        return;
    }

    int64_t total = 0;
    for (size_t i = 0; i < count_targets(&backend); i++) {
        total += (int64_t) get_target(&backend, i).weight;
    }
    for (size_t i = 0; total && i < count_targets(&backend); i++) {
        struct census_target target = get_target(&backend, i);
        int64_t weight = (ref->weight * WEIGHT_SCALE * (int64_t) target.weight + total / 2) / total;
        weight = MAX(weight, ref->weight > 0);
        weights_add(shares, resolve_target(r, &backend, &target, weight > 0), weight);
    }
    check_backend(r, ref, &backend);
    free(backend.plain_name);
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
        text_format(&text, "%s%s", i ? ", " : "", share->to.service);
        if (share->to.subset) {
            text_format(&text, " (subset %s)", share->to.subset);
        }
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
                 struct attachment *attachment)
{
    const struct resolution resolution = {backends, route, emitter, attachment};
    const char *sink = emitter_sink(emitter);
    route->fates = xcalloc(route->route->n_rules, sizeof *route->fates);
    for (size_t i = 0; i < route->route->n_rules; i++) {
        const struct rule *rule = &route->route->rules[i];
        AUTO_FREE char *fault = render_rule_fault(backends->in->version, rule);
        struct shares shares;
        shares.count = 0;
        for (size_t j = 0; !fault && j < rule->n_backends; j++) {
            resolve_backend(&resolution, &rule->backends[j], &shares);
        }
        weights_apportion(&shares);

        struct destination *to = &route->fates[i].destination;
        if (shares.count == 1) {
            *to = shares.items[0].to;
        } else {
            to->service = shares.count ? emitter_add_splitter(emitter, &shares) : sink;
        }
        if (str_eq(backends->in->traced, route->route->object.meta.key)) {
            strlist_take(&attachment->trace, describe_rule(rule, fault, &shares, sink));
        }
    }
}
