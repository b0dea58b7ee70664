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
    struct stored *stored;
    struct dict known; /* A list of struct backend for each Service, by key. */
};

/* One name that a backend leads to. */
struct backend_target {
    const char *name, *filter;
    int64_t weight;
    const struct claim *claim;

    /* Once all claims are made. */
    bool is_judged, waiting;
    char *refusal;
    struct service_protocol protocol;

    /* The parent that was last given its defaults and subset, and what came of that. */
    const struct emitter *emitter;
    const char *refused_defaults;
    bool has_subset;
};

/* One port of one Service.  Many routes name the same, so all is worked out once. */
struct backend {
    struct backend *next;
    const struct service *service;
    int64_t number;
    const struct service_port *port;    /* NULL if the Service has none with that number. */
    const struct census_answer *answer; /* NULL while the pods are unknown. */
    char *plain_name;                   /* Set if its pods outside the mesh go by another name. */
    struct backend_target *targets;
    size_t count; /* 0 until it is claimed. */
    int64_t total_weight;
    bool provisional;
};

/* One route on one parent. */
struct resolution {
    struct backends *backends;
    struct table_route *route;
    struct emitter *emitter;
    struct attachment *attachment;

    /* The marks of backends without a share.  They are no cause to rewrite a router that leads only
     * to Services' own names, and so count only if it 'follows_pods'. */
    struct strlist idle_marks;
    bool follows_pods;
};

struct backends *
backends_create(const struct route_inputs *inputs, struct claims *claims,
                struct protocols *protocols)
{
    struct backends *backends = xmalloc(sizeof *backends);
    *backends = (struct backends){
        .in = inputs, .claims = claims, .protocols = protocols, .grants = grant_index_create()};
    backends->stored = stored_create(inputs->entry_cache);
    grant_index_add(backends->grants, inputs->grants);
    grant_index_add(backends->grants, inputs->policies);
    return backends;
}

static void
list_destroy(void *list)
{
    for (struct backend *backend = list, *next; backend; backend = next) {
        next = backend->next;
        for (size_t i = 0; i < backend->count; i++) {
            free(backend->targets[i].refusal);
        }
        free(backend->targets);
        free(backend->plain_name);
        free(backend);
    }
}

void
backends_destroy(struct backends *backends)
{
    if (backends) {
        dict_clear(&backends->known, list_destroy);
        grant_index_destroy(backends->grants);
        stored_destroy(backends->stored);
        free(backends);
    }
}

/* Permission comes before existence, so that a status tells nothing of another namespace. */
static struct backend *
find_backend(struct backends *backends, const struct httproute *route,
             const struct backend_ref *ref, struct finding *finding)
{
    const char *route_ns = route->object.meta.ns;
    if (ref->foreign_kind) {
        AUTO_FREE char *quoted = str_quote(ref->foreign_kind);
        finding_set(finding, REASON_INVALID_KIND, "a backend must be a Service, not %s", quoted);
        return NULL;
    } else if (!grant_index_permits(backends->grants, route_ns, ref)) {
        finding_set(finding, REASON_REF_NOT_PERMITTED,
                    "no ReferenceGrant in namespace %s lets HTTPRoutes of %s refer to Service %s",
                    ref->ns, route_ns, ref->name);
        return NULL;
    }
    struct backend *list = dict_get(&backends->known, ref->key);
    const struct service *service =
        list ? list->service : dict_get(backends->in->services, ref->key);
    if (!service) {
        finding_set(finding, REASON_BACKEND_NOT_FOUND, "Service %s does not exist", ref->key);
        return NULL;
    }
    struct backend *backend = list;
    while (backend && backend->number != ref->port) {
        backend = backend->next;
    }
    if (!backend) {
        backend = xmalloc(sizeof *backend);
        *backend = (struct backend){.next = list, .service = service, .number = ref->port};
        dict_put(&backends->known, ref->key, backend);
    }
    return backend;
}

void
backends_check(struct backends *backends, const struct httproute *route, struct finding *resolved)
{
    for (size_t i = 0; i < route->n_rules; i++) {
        const struct rule *rule = &route->rules[i];
        for (size_t j = 0; j < rule->n_backends; j++) {
            find_backend(backends, route, &rule->backends[j], resolved);
        }
    }
}

/* Without pods in the mesh, a backend leads to the Service's own name, which VMs may serve. */
static const char *
find_own_name(const struct route_inputs *in, struct backend *backend)
{
    const struct meta *meta = &backend->service->meta;
    const char *name = service_consul_name(backend->service);
    if (backend->answer && backend->answer->outside_mesh && in->namespace_suffix &&
        name == meta->name) {
        backend->plain_name = xasprintf("%s-%s", meta->name, meta->ns);
        return entry_cache_is_terminated(in->entry_cache, backend->plain_name) ? backend->plain_name
                                                                               : name;
    }
    return name;
}

static void
find_targets(const struct backends *backends, struct backend *backend)
{
    const struct route_inputs *in = backends->in;
    const struct service *service = backend->service;
    for (size_t i = service->n_ports; i--;) {
        const struct named_port *each = &service->ports[i].port;
        if (each->number == backend->number && (!backend->port || each->protocol == 'T')) {
            backend->port = &service->ports[i];
        }
    }
    struct census *census = in->census(in->census_aux, service->meta.ns);
    backend->answer =
        census ? census_follow(census, service, backend->port, backends->stored) : NULL;

    size_t count = census ? backend->answer->count : 0;
    backend->count = MAX(count, 1);
    backend->targets = xcalloc(backend->count, sizeof *backend->targets);
    for (size_t i = 0; i < count; i++) {
        const struct census_target *found = &backend->answer->targets[i];
        backend->targets[i] = (struct backend_target){
            .name = found->name, .filter = found->filter, .weight = (int64_t) found->weight};
        backend->total_weight += (int64_t) found->weight;
    }
    if (!count) {
        backend->targets[0] =
            (struct backend_target){.name = find_own_name(in, backend), .weight = 1};
        backend->total_weight = 1;
    }
}

static void
claim_targets(struct backends *backends, struct backend *backend, bool provisional)
{
    if (!backend->count) {
        find_targets(backends, backend);
    } else if (provisional || !backend->provisional) {
        return;
    }

    /* While its pods are unknown its name is a guess, for which its rivals must wait. */
    backend->provisional = provisional || !backend->answer;
    for (size_t i = 0; i < backend->count; i++) {
        struct backend_target *target = &backend->targets[i];
        target->claim = claims_add_backend(backends->claims, backend->service, target->name,
                                           backend->provisional);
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
            struct backend *backend =
                find_backend(backends, route, &rule->backends[j], &told_already);
            if (backend) {
                claim_targets(backends, backend, provisional);
            }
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
    } else if (answer->outside_mesh &&
               !entry_cache_is_terminated(r->backends->in->entry_cache, backend->targets[0].name)) {
        finding_set(&r->attachment->resolved, REASON_NOT_IN_MESH,
                    "no pod of Service %s has a sidecar, and no terminating gateway serves %s",
                    ref->key, backend->targets[0].name);
    }
    if (answer->pods_unreadable && ref->weight) {
        warnings_add(warnings, REASON_PODS_UNREADABLE,
                     "Service %s may select pods that are too many or too large to read, so its "
                     "share may miss some of its pods or reach others",
                     ref->key);
    }
    if (answer->selector_pending && ref->weight) {
        warnings_add(warnings, REASON_SELECTOR_PENDING,
                     "Service %s selects no ready pod in the mesh, so its share stays on the pods "
                     "that had it",
                     ref->key);
    } else if (answer->falls_to_others && ref->weight) {
        warnings_add(warnings, REASON_SELECTOR_PENDING,
                     "Service %s selects no pod, so its share goes to the other pods of the Consul "
                     "service %s",
                     ref->key, backend->targets[0].name);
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
settle_protocol(const struct resolution *r, const struct backend *backend,
                struct backend_target *target)
{
    const char *parents = emitter_protocol(r->emitter);
    const char *wish = backend->answer->port_not_served ? NULL : protocol_of_port(backend->port);
    if (!target->protocol.name) {
        target->protocol = protocols_choose(r->backends->protocols, target->name,
                                            str_eq(wish, parents) ? wish : NULL);
    }
    struct service_protocol own = target->protocol;
    if (!str_eq(own.name, parents)) {
        bool has_none = own.is_ours && str_eq(own.name, "http");
        finding_set(&r->attachment->resolved, REASON_UNSUPPORTED_PROTOCOL,
                    "the Consul service %s has %s%s, and its parent has %s; set the same one in "
                    "its service-defaults, or as its port's appProtocol",
                    target->name, has_none ? "no protocol of its own" : "the protocol ",
                    has_none ? "" : own.name, parents);
        return false;
    } else if (wish && own.is_ours && !str_eq(wish, parents)) {
        warnings_add(&r->attachment->warnings, REASON_PROTOCOL_NOT_APPLIED,
                     "the appProtocol of Service %s asks for %s, but Consul needs it to have its "
                     "parent's %s",
                     backend->service->meta.key, wish, parents);
    }
    return true;
}

static void
emit_target(struct emitter *emitter, struct backend_target *target, struct destination to,
            const char *ns)
{
    target->emitter = emitter;
    target->refused_defaults =
        target->protocol.is_ours ? emitter_add_defaults(emitter, to.service) : NULL;
    target->has_subset = to.subset && !target->refused_defaults &&
                         emitter_add_subset(emitter, to, ns, target->filter);
}

/* Returns the sink if the target is invalid. */
static struct destination
resolve_target(struct resolution *r, const struct backend *backend, struct backend_target *target,
               bool is_used)
{
    const struct service *service = backend->service;
    struct finding *resolved = &r->attachment->resolved;
    struct destination sink = {emitter_sink(r->emitter), NULL};
    if (!target->is_judged) {
        target->refusal = claims_judge(r->backends->claims, target->claim, &target->waiting);
        target->is_judged = true;
    }
    r->attachment->waiting |= target->waiting;
    if (target->refusal) {
        finding_set(resolved, REASON_NAME_CONFLICT, "Service %s: %s", service->meta.key,
                    target->refusal);
        return sink;
    }

    /* Consul also keeps where a backend without a share would lead, for when it gets one. */
    struct destination to = {target->name, target->filter ? service->meta.name : NULL};
    bool may_lose_subset = !is_used && backend->answer->selector_pending;
    if (backend->answer->count && (!to.subset || may_lose_subset)) {
        stored_mark(service, to.service, is_used ? &r->route->uses : &r->idle_marks);
    }
    bool is_own = strcasecmp(to.service, service_consul_name(service)) == 0;
    r->follows_pods |= is_used && (to.subset || !is_own);
    if (!settle_protocol(r, backend, target)) {
        return sink;
    } else if (!is_used) {
        if (to.subset) {
            emitter_offer_subset(r->emitter, to, service->meta.ns, target->filter);
        }
        return sink;
    }

    if (target->emitter != r->emitter) {
        emit_target(r->emitter, target, to, service->meta.ns);
    }
    if (target->refused_defaults) {
        /* Consul would refuse the whole router for this one backend, and with it the other routes.
         */
        finding_set(resolved, REASON_UNSUPPORTED_PROTOCOL, "%s", target->refused_defaults);
        return sink;
    } else if (to.subset && !target->has_subset) {
        AUTO_FREE char *key = entry_key(ENTRY_RESOLVER, to.service);
        finding_set(resolved, REASON_FOREIGN_ENTRY,
                    "Service %s needs a subset, but " FOREIGN_MESSAGE, service->meta.key, key);

        /* A Service's own name stands for it well enough; another's would mix up versions. */
        if (!is_own) {
            return sink;
        }
        to.subset = NULL;
    }
    claim_add_use(target->claim, &r->route->uses);
    return to;
}

static void
resolve_backend(struct resolution *r, const struct backend_ref *ref, struct shares *shares)
{
    struct backend *backend =
        find_backend(r->backends, r->route->route, ref, &r->attachment->resolved);
    if (!backend || !backend->answer) {
        r->attachment->waiting |= backend != NULL;
        weights_add(shares, (struct destination){emitter_sink(r->emitter), NULL},
                    ref->weight * WEIGHT_SCALE);
        return;
    }
    for (size_t i = 0; i < backend->count; i++) {
        struct backend_target *target = &backend->targets[i];
        int64_t total = backend->total_weight;
        int64_t weight =
            MAX((ref->weight * WEIGHT_SCALE * target->weight + total / 2) / total, ref->weight > 0);
        weights_add(shares, resolve_target(r, backend, target, weight > 0), weight);
    }
    check_backend(r, ref, backend);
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
    struct resolution resolution = {backends, route, emitter, .attachment = attachment};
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
    if (resolution.follows_pods) {
        strlist_extend(&route->uses, &resolution.idle_marks);
    }
    strlist_clear(&resolution.idle_marks);
}
