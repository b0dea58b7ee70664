#include "consul/canary/canary.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/text.h"

#define STABLE_PREFIX "stable-"
#define CANARY_PREFIX "canary-"
#define ANY_SUBSET "any"

static const struct hold name_unknown = {REASON_LOADING,
                                         "it is not yet known who holds the Consul name"};
static const struct hold no_stable_instance = {
    REASON_AWAITING_INSTANCES,
    "the catalog has too few passing instances of the stable revision under this Consul name"};
static const struct hold no_canary_instance = {
    REASON_AWAITING_INSTANCES,
    "the catalog has too few passing instances of the canary under this Consul name"};

struct canary_planner {
    const struct canary_inputs *inputs;
    const struct rollout *rollout;
    const char *service;
    const struct decision *decision;
    struct split split;
    struct canary_plan *plan;
    char *stable, *canary; /* The subsets' names. */
};

char *
canary_filter(const char *ns, const char *hash)
{
    struct text filter = {0};
    if (hash) {
        text_format(&filter, "Service.Meta[\"rollout-hash\"] == \"%s\" and ", hash);
    }
    text_format(&filter, "Service.Meta[\"k8s-namespace\"] == \"%s\"", ns);
    return text_steal(&filter);
}

/* An entry names the Rollout that it serves where one of the routes job names its uses. */
static bool
serves(const struct config_entry *entry, const char *rollout)
{
    return entry->ours && strlist_has(&entry->uses, rollout);
}

bool
canary_has_entries(const struct entry_cache *cache, const char *rollout)
{
    for (enum entry_kind kind = ENTRY_RESOLVER; kind <= ENTRY_ROUTER; kind++) {
        DICT_FOR_EACH (item, entry_cache_entries(cache, kind)) {
            if (serves(item->value, rollout)) {
                return true;
            }
        }
    }
    return false;
}

bool
canary_drops(const struct canary_plan *plan, const char *rollout, const struct config_entry *entry)
{
    bool wanted = plan->keeps;
    for (size_t i = 0; i < plan->batch.count; i++) {
        wanted |= str_eq(plan->batch.entries[i]->key, entry->key);
    }
    return !wanted && serves(entry, rollout);
}

/* Reading the discovery chain.  Consul leaves out a splitter that has only one side. */

void
canary_sight_clear(struct canary_sight *sight)
{
    json_object_put(STEAL(sight->chain));
    json_object_put(STEAL(sight->passing));
}

/* NULL for another service's, to which a router that is not ours may lead. */
static const char *
subset_at(json_object *chain, const char *node)
{
    const char *key =
        js_string(js_field(js_object(chain, "Nodes"), str_or(node, "")), "Resolver.Target");
    json_object *target = js_field(js_object(chain, "Targets"), str_or(key, ""));
    bool is_own = str_eq(str_or(js_string(target, "Service"), ""),
                         str_or(js_string(chain, "ServiceName"), ""));
    return is_own ? js_string(target, "ServiceSubset") : NULL;
}

static void
add_share(json_object *chain, const char *node, int weight, struct split *split)
{
    const char *subset = subset_at(chain, node);
    if (str_starts(subset, STABLE_PREFIX)) {
        split->stable_hash = str_after(subset, STABLE_PREFIX);
    } else if (str_starts(subset, CANARY_PREFIX)) {
        split->canary_hash = str_after(subset, CANARY_PREFIX);
        split->weight = split->least = split->most = weight;
    }
}

/* Consul adds the last, which takes whatever the router's own do not. */
static json_object *
routes_of(json_object *chain)
{
    const char *start = str_or(js_string(chain, "StartNode"), "");
    return js_array(js_field(js_object(chain, "Nodes"), start), "Routes");
}

static bool
same_headers(json_object *a, json_object *b)
{
    static const char *const fields[] = {"Name", "Exact", "Prefix", "Regex"};
    bool same = js_length(a) == js_length(b);
    for (size_t i = 0; same && i < js_length(a); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(fields); j++) {
            same &= str_eq(str_or(js_string(js_at(a, i), fields[j]), ""),
                           str_or(js_string(js_at(b, i), fields[j]), ""));
        }
    }
    return same;
}

static bool
shows_router(json_object *reply, const struct config_entry *router)
{
    AUTO_JSON json_object *body = js_parse(router->body, strlen(router->body), NULL);
    json_object *wanted = js_array(body, "Routes"), *shown = routes_of(js_object(reply, "Chain"));
    bool same = js_length(shown) == js_length(wanted) + 1;
    for (size_t i = 0; same && i < js_length(wanted); i++) {
        same = same_headers(js_array(js_at(wanted, i), "Match.HTTP.Header"),
                            js_array(js_at(shown, i), "Definition.Match.HTTP.Header"));
    }
    return same;
}

static struct split
read_split(json_object *reply)
{
    json_object *chain = js_object(reply, "Chain"), *nodes = js_object(chain, "Nodes");
    const char *name = str_or(js_string(chain, "StartNode"), "");
    json_object *routes = routes_of(chain);
    if (js_length(routes)) {
        name = str_or(js_string(js_at(routes, js_length(routes) - 1), "NextNode"), "");
    }
    struct split split = {0};
    for (size_t i = 0; i + 1 < js_length(routes); i++) {
        const char *subset = subset_at(chain, js_string(js_at(routes, i), "NextNode"));
        if (str_starts(subset, CANARY_PREFIX)) {
            split.canary_hash = str_after(subset, CANARY_PREFIX);
            split.routed = true;
        }
    }
    add_share(chain, name, 100, &split);
    JS_FOR_EACH (share, js_array(js_field(nodes, name), "Splits")) {
        double weight = MAX(0, MIN(js_double(share, "Weight", 0), 100));
        add_share(chain, js_string(share, "NextNode"), (int) (weight + 0.5), &split);
    }
    return split;
}

/* The entries. */

static json_object *
start(const struct canary_planner *planner, enum entry_kind kind)
{
    const struct meta *meta = &planner->rollout->meta;
    json_object *json = entry_start(kind, planner->service, &planner->inputs->owner, meta->ns);
    AUTO_STRLIST struct strlist uses = {0};
    strlist_add(&uses, meta->key);
    entry_record_uses(json, &uses);
    return json;
}

static void
finish(const struct canary_planner *planner, enum entry_kind kind, json_object *json)
{
    struct config_entry *entry = entry_from_json(kind, json, &planner->inputs->owner);
    entry->body = xstrdup(js_dump(json));
    json_object_put(json);
    entry_batch_add(&planner->plan->batch, entry);
}

/* A side that loses its last instance falls back, even with every agent dead.  Consul follows only
 * one failover, so each goes straight to the widest subset. */
static void
add_subset(const struct canary_planner *planner, json_object *resolver, const char *name,
           const char *filter)
{
    js_set_string(js_ensure_object(js_ensure_object(resolver, "Subsets"), name), "Filter", filter);
    if (!str_eq(name, ANY_SUBSET)) {
        json_object *failover = js_ensure_object(js_ensure_object(resolver, "Failover"), name);
        js_set_string(failover, "Service", planner->service);
        js_set_string(failover, "ServiceSubset", ANY_SUBSET);
    }
}

static void
add_side(const struct canary_planner *planner, json_object *resolver, const char *name,
         const char *hash)
{
    AUTO_FREE char *filter = canary_filter(planner->rollout->meta.ns, hash);
    add_subset(planner, resolver, name, filter);
}

static void
add_resolver(const struct canary_planner *planner, bool uses_canary)
{
    const struct entry_cache *cache = planner->inputs->cache;
    json_object *json = start(planner, ENTRY_RESOLVER);
    add_side(planner, json, ANY_SUBSET, NULL);
    add_side(planner, json, planner->stable, planner->decision->stable_hash);
    if (uses_canary) {
        add_side(planner, json, planner->canary, planner->decision->canary_hash);
    }

    const struct config_entry *there = entry_cache_find(cache, ENTRY_RESOLVER, planner->service);
    for (size_t i = 0; there && i < there->subsets.count; i++) {
        const struct strpair *subset = &there->subsets.pairs[i];
        AUTO_FREE char *key = entry_subset_key(planner->service, subset->key);
        if (entry_cache_is_needed(cache, key) &&
            !js_field(js_object(json, "Subsets"), subset->key)) {
            add_subset(planner, json, subset->key, subset->value);
        }
    }
    finish(planner, ENTRY_RESOLVER, json);
}

static void
add_share_to(json_object *splitter, const char *subset, int weight)
{
    if (weight) {
        json_object *share = js_append_object(js_ensure_array(splitter, "Splits"));
        js_set_int(share, "Weight", weight);
        js_set_string(share, "ServiceSubset", subset);
    }
}

static void
add_splitter(const struct canary_planner *planner)
{
    json_object *json = start(planner, ENTRY_SPLITTER);
    add_share_to(json, planner->stable, 100 - planner->decision->weight);
    add_share_to(json, planner->canary, planner->decision->weight);
    finish(planner, ENTRY_SPLITTER, json);
}

static void
add_router(const struct canary_planner *planner)
{
    static const char *const kinds[][2] = {
        {"exact", "Exact"}, {"prefix", "Prefix"}, {"regex", "Regex"}};
    json_object *json = start(planner, ENTRY_ROUTER);
    JS_FOR_EACH (step, planner->plan->routing.replayed) {
        JS_FOR_EACH (match, js_array(step, "match")) {
            json_object *route = js_append_object(js_ensure_array(json, "Routes"));
            json_object *http = js_ensure_object(js_ensure_object(route, "Match"), "HTTP");
            js_set_string(js_ensure_object(route, "Destination"), "ServiceSubset", planner->canary);
            JS_FOR_EACH_FIELD (field, js_field(match, "headers")) {
                json_object *header = js_append_object(js_ensure_array(http, "Header"));
                js_set_string(header, "Name", field.name);
                for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
                    js_set_nonempty(header, kinds[i][1], js_string(field.value, kinds[i][0]));
                }
            }
        }
    }
    finish(planner, ENTRY_ROUTER, json);
}

/* What stands in the way. */

static void PRINTF_LIKE(3, 4)
    refuse(const struct canary_planner *planner, enum reason reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    problems_file(&planner->plan->routing.problems, rollout_ref(planner->rollout), reason, "%s",
                  message);
}

static void
check_decision(const struct canary_planner *planner)
{
    const struct decision *decision = planner->decision;
    const struct entry_cache *cache = planner->inputs->cache;
    const char *protocol = str_or(entry_cache_protocol(cache, planner->service), "tcp");
    if (cache && !str_starts(protocol, "http") && !str_eq(protocol, "grpc")) {
        refuse(planner, REASON_UNSUPPORTED_PROTOCOL,
               "Consul splits only http, http2 and grpc, and %s is %.20s; set Protocol in its "
               "service-defaults",
               planner->service, protocol);
    }
    if (!intent_hash_is_valid(decision->stable_hash) ||
        !intent_hash_is_valid(decision->canary_hash)) {
        refuse(planner, REASON_INVALID_ROUTING, "its status does not have two pod template hashes");
    }
    if (decision->arms_live && decision->n_arms) {
        refuse(planner, REASON_INVALID_STEP,
               "in Consul an experiment's templates can have no weight");
    }
    JS_FOR_EACH (step, planner->plan->routing.replayed) {
        if (js_field(step, "percentage")) {
            AUTO_FREE char *name = str_quote(js_string(step, "name"));
            refuse(planner, REASON_INVALID_STEP, "route %s: Consul cannot mirror requests", name);
        }
    }
}

/* Returns false if the name is not ours to route. */
static bool
check_name(const struct canary_planner *planner)
{
    const struct meta *meta = &planner->rollout->meta;
    const struct config_entry *there =
        entry_cache_find(planner->inputs->cache, ENTRY_SPLITTER, planner->service);
    struct name_claim claim = {
        .name = planner->service,
        .consul_ns = planner->inputs->consul_ns,
        .purpose = NAME_FOR_ROUTE,
        .owner = rollout_ref(planner->rollout),
        .created = meta->created,
        .in_force = there && serves(there, meta->key),
    };
    claim.owner.uid = NULL; /* It is the Service of the Rollout's pods that holds the name. */
    struct name_verdict verdict = name_guard_ask(&planner->inputs->names, &claim);
    if (verdict.reason) {
        refuse(planner, verdict.reason, "%s", verdict.message);
    } else if (verdict.answer == NAME_WAITING) {
        planner->plan->routing.decision.hold = &name_unknown;
    }
    return verdict.answer != NAME_REFUSED;
}

/* The catalog lags behind Kubernetes, by as much as a sidecar's check. */
static bool
can_carry(const struct canary_planner *planner, const char *hash, int weight, int64_t available,
          int64_t divisor)
{
    const struct canary_sight *sight = planner->inputs->sight;
    int64_t needed = MIN(weight * planner->rollout->replicas / 100, available);
    return !sight || js_int(js_field(sight->passing, hash), "", 0) >=
                         MAX((needed + divisor - 1) / divisor, 1);
}

/* With no stable pod, a first split is harmless only if it cuts no one off: stable's share then
 * fails over to the pods that would have had it anyway. */
static bool
has_name_to_itself(const struct canary_planner *planner)
{
    const struct canary_sight *sight = planner->inputs->sight;
    return sight && !js_int(js_field(sight->passing, CANARY_OTHERS), "", 1);
}

/* Half of stable is enough, so that one broken sidecar cannot keep traffic on a bad canary. */
static const struct hold *
missing_instances(const struct canary_planner *planner, bool has_routes)
{
    const struct decision *decision = planner->decision;
    const struct split *split = &planner->split;
    int stable_has = str_eq(split->stable_hash, decision->stable_hash) ? 100 - split->weight : 0;
    int canary_has = str_eq(split->canary_hash, decision->canary_hash) ? split->weight : 0;
    int to_stable = 100 - decision->weight;
    bool harmless = !split->stable_hash && !split->canary_hash && has_name_to_itself(planner);
    if (to_stable > stable_has && !harmless &&
        !can_carry(planner, decision->stable_hash, to_stable, decision->stable_available, 2)) {
        return &no_stable_instance;
    }
    int raised_to = decision->weight > canary_has ? decision->weight : 0;
    return (raised_to || has_routes) && !can_carry(planner, decision->canary_hash, raised_to,
                                                   decision->canary_available, 1)
               ? &no_canary_instance
               : NULL;
}

/* One entry that is not ours stops them all, since half of them would route half. */
static void
check_entries(const struct canary_planner *planner)
{
    const struct entry_cache *cache = planner->inputs->cache;
    const struct entry_batch *batch = &planner->plan->batch;
    for (size_t i = 0; i < batch->count; i++) {
        const struct config_entry *there = entry_cache_get(cache, batch->entries[i]->key);
        if (there && !serves(there, planner->rollout->meta.key)) {
            refuse(planner, REASON_FOREIGN_ENTRY, FOREIGN_MESSAGE, there->key);
        }
    }
}

static void
want_entries(struct canary_planner *planner)
{
    struct routing *routing = &planner->plan->routing;
    bool has_routes = js_length(routing->replayed) > 0;
    routing->decision.hold = missing_instances(planner, has_routes);
    if (routing->decision.hold) {
        return;
    }
    planner->stable = xasprintf(STABLE_PREFIX "%s", routing->decision.stable_hash);
    planner->canary = xasprintf(CANARY_PREFIX "%s", routing->decision.canary_hash);
    add_resolver(planner, routing->decision.weight || has_routes);
    add_splitter(planner);
    if (has_routes) {
        add_router(planner);
    }
    free(planner->stable);
    free(planner->canary);
    check_entries(planner);
}

static void
drop_batch(struct entry_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        entry_unref(batch->entries[i]);
    }
    free(batch->entries);
    *batch = (struct entry_batch){0};
}

/* Clients get the chain, which in a secondary datacenter lags behind the entries. */
static void
list_chain_changes(const struct canary_planner *planner)
{
    struct canary_plan *plan = planner->plan;
    const struct decision *decision = planner->decision;
    const struct split *split = &planner->split;
    const char *service = planner->service;
    if (!plan->batch.count) {
        if (!entry_cache_find(planner->inputs->cache, ENTRY_RESOLVER, service) &&
            (split->stable_hash || split->canary_hash)) {
            strlist_take(&plan->changes,
                         xasprintf("discovery chain of %s: subsets removed", service));
        }
        return;
    }

    bool shown = split->weight == decision->weight &&
                 (split->weight == 100 || str_eq(split->stable_hash, decision->stable_hash)) &&
                 (split->weight == 0 || str_eq(split->canary_hash, decision->canary_hash));
    const struct config_entry *last = plan->batch.entries[plan->batch.count - 1];
    if (!shown) {
        strlist_take(&plan->changes, xasprintf("discovery chain of %s: canary %d -> %d", service,
                                               split->weight, decision->weight));
    } else if (last->kind == ENTRY_ROUTER ? !str_eq(split->canary_hash, decision->canary_hash) ||
                                                !shows_router(planner->inputs->sight->chain, last)
                                          : split->routed) {
        strlist_take(&plan->changes, xasprintf("discovery chain of %s: header routes", service));
    }
}

static void
list_changes(const struct canary_planner *planner)
{
    struct canary_plan *plan = planner->plan;
    const struct entry_cache *cache = planner->inputs->cache;
    for (size_t i = 0; i < plan->batch.count; i++) {
        const struct config_entry *entry = plan->batch.entries[i];
        const struct config_entry *there = entry_cache_get(cache, entry->key);
        const char *refusal = entry_cache_refusal(cache, entry->key, entry->digest);
        if (refusal) {
            refuse(planner, REASON_REFUSED, "%s", refusal);
        } else if (!there || there->digest != entry->digest) {
            strlist_take(&plan->changes,
                         xasprintf("%s: %s", entry->key, there ? "replaced" : "added"));
        }
    }
    for (enum entry_kind kind = ENTRY_RESOLVER; kind <= ENTRY_ROUTER; kind++) {
        DICT_FOR_EACH (item, entry_cache_entries(cache, kind)) {
            /* One that someone else's entry needs stays, and splits nothing. */
            if (canary_drops(plan, planner->rollout->meta.key, item->value) &&
                !entry_cache_is_needed(cache, item->key)) {
                strlist_take(&plan->changes, xasprintf("%s: removed", item->key));
            }
        }
    }
    list_chain_changes(planner);
}

/* With no stable pod and nothing for the canary, other instances are all that clients have. */
static bool
needs_entries(const struct canary_planner *planner)
{
    const struct decision *decision = planner->decision;
    bool pods_known = planner->inputs->routing->replica_sets != NULL;
    return decision->in_transit && (decision->stable_available || decision->weight || !pods_known ||
                                    has_name_to_itself(planner));
}

struct canary_plan
canary_plan_make(const struct canary_inputs *inputs)
{
    const struct rollout *rollout = inputs->routing->rollout;
    struct canary_plan plan = {0};
    struct canary_planner planner = {
        .inputs = inputs,
        .rollout = rollout,
        .service = rollout->router.consul_service,
        .decision = &plan.routing.decision,
        .split = read_split(inputs->sight ? inputs->sight->chain : NULL),
        .plan = &plan,
    };
    plan.routing = routing_decide(inputs->routing, &planner.split);
    const struct hold **hold = &plan.routing.decision.hold;
    const struct problems *problems = &plan.routing.problems;

    bool ours = true;
    if (!*hold && !problems->count && needs_entries(&planner)) {
        ours = check_name(&planner);
        check_decision(&planner);
        if (!*hold && !problems->count) {
            want_entries(&planner);
        }
    }

    /* A Rollout without replicas is at rest, too. */
    plan.keeps = ours && rollout->replicas && (*hold || problems->count);
    if (plan.keeps) {
        drop_batch(&plan.batch);
    }
    if (inputs->cache) {
        list_changes(&planner);
    }
    return plan;
}

void
canary_plan_clear(struct canary_plan *plan)
{
    routing_clear(&plan->routing);
    strlist_clear(&plan->changes);
    drop_batch(&plan->batch);
    *plan = (struct canary_plan){0};
}

struct routing
canary_preview(void *aux, const struct routing_inputs *inputs, bool writes)
{
    struct canary_plan plan =
        canary_plan_make(&(struct canary_inputs){inputs, .owner = {CANARY_MANAGER, "unknown"}});
    for (size_t i = 0; writes && i < plan.batch.count; i++) {
        const char *body = plan.batch.entries[i]->body;
        js_append(aux, js_parse(body, strlen(body), NULL));
    }
    struct routing routing = plan.routing;
    plan.routing = (struct routing){0};
    canary_plan_clear(&plan);
    return routing;
}
