/* The steps that the planner can offer, of which the most pressing is kept. */
#include "consul/sync/sync-parts.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* Consul does not tell a check's age, so a new process refreshes each one; but not with a TTL like
 * the default, which is there to make refreshing needless. */
#define ENDLESS_TTL SECONDS(365 * 24 * 3600)

void
planner_wake(struct pod_planner *planner, int64_t when)
{
    planner->plan.wake_at = MIN(planner->plan.wake_at, when);
}

bool
offer_call(struct pod_planner *planner, enum rank rank, enum agent_call_type type, const char *id,
           const char *subject, const char *consul_ns, json_object *body)
{
    struct agent_call call = {
        .type = type,
        .id = xstrdup(id),
        .subject = xstrdup(subject),
        .consul_ns = xstrdup_or_null(consul_ns),
        .body = body,
    };
    agent_call_note_wanted(&call, planner->world->table);
    int64_t retry_at = agent_call_retry_at(&call, planner->world->table);
    bool refused = retry_at > planner->world->now;
    if (refused) {
        planner_wake(planner, retry_at);
    }
    if (refused || rank >= planner->rank) {
        agent_call_clear(&call);
    } else {
        agent_call_clear(&planner->plan.call);
        planner->plan.call = call;
        planner->rank = rank;
    }
    return !refused;
}

/* Consul does not show a check's TTL either, so one that is not the default goes in its notes.
 * That is how a changed setting is noticed, across a restart too. */
void
stamp_check(const struct pod_planner *planner, json_object *check, bool with_token_hash)
{
    const char *ttl = planner->options->check_ttl;
    AUTO_TEXT struct text notes = {0};
    if (planner->world->server_cache && !str_eq(ttl, DEFAULT_CHECK_TTL)) {
        text_format(&notes, "TTL %s", ttl);
    }
    if (with_token_hash && planner->world->token_hash) {
        text_format(&notes, "%s" META_SYNCED_WITH " %s", notes.length ? ", " : "",
                    planner->world->token_hash);
    }
    js_set_nonempty(check, "Notes", notes.data);
}

void
stamp_body(const struct pod_planner *planner, json_object *body)
{
    js_set_nonempty(js_ensure_object(body, "Meta"), META_SYNCED_WITH, planner->world->token_hash);
    stamp_check(planner, js_find(js_array(body, "Checks"), "Name", CHECK_NAME), false);
}

static json_object *
namespace_body(const struct sync_options *options, const char *name)
{
    json_object *body = json_object_new_object();
    js_set_string(body, "Name", name);
    js_set_string(body, "Description", "Created by meshlet");
    js_set_string(js_ensure_object(body, "Meta"), "external-source", "kubernetes");
    if (!str_empty(options->cross_namespace_policy)) {
        json_object *policies = js_ensure_array(js_ensure_object(body, "ACLs"), "PolicyDefaults");
        js_set_string(js_append_object(policies), "Name", options->cross_namespace_policy);
    }
    return body;
}

bool
offer_registration(struct pod_planner *planner, const struct instance *instance, json_object *body)
{
    enum rank rank = instance->destination ? RANK_PROXY : RANK_SERVICE;
    const struct server_cache *server_cache = planner->world->server_cache;
    const char *ns = instance->consul_ns;
    enum namespace_fact fact = ns && server_cache && !instance->present && !instance->destination
                                   ? server_cache_namespace(server_cache, ns)
                                   : NAMESPACE_EXISTS;
    if (fact == NAMESPACE_EXISTS) {
        return offer_call(planner, rank, CALL_REGISTER, instance->id, instance->id, ns, body);
    }

    json_object_put(body);
    if (fact == NAMESPACE_UNREAD) {
        return offer_call(planner, RANK_READ, CALL_READ_NAMESPACE, instance->id, ns, NULL, NULL);
    }
    return offer_call(planner, rank, CALL_CREATE_NAMESPACE, instance->id, ns, NULL,
                      namespace_body(planner->options, ns));
}

static void
offer_update(struct pod_planner *planner, const struct instance *instance, bool passing,
             const char *output)
{
    json_object *body = json_object_new_object();
    js_set_string(body, "Status", passing ? "passing" : "critical");
    js_set_string(body, "Output", output);
    AUTO_FREE char *id = check_id(instance->pod_ns, instance->id);
    offer_call(planner, instance->checks.passing && !passing ? RANK_CRITICAL : RANK_HEALTH,
               CALL_UPDATE_CHECK, instance->id, id, instance->consul_ns, body);
}

static bool
refresh_is_due(struct pod_planner *planner, struct instance *instance)
{
    int64_t now = planner->world->now, ttl = ENDLESS_TTL;
    scalar_duration(planner->options->check_ttl, &ttl);
    if (!instance->memory.refreshed_at && ttl >= ENDLESS_TTL) {
        instance->memory.refreshed_at = now;
    }

    int64_t due = instance->memory.refreshed_at + MAX(ttl / 3, 1);
    if (instance->memory.refreshed_at && due > now) {
        planner_wake(planner, due);
        return false;
    }
    return true;
}

/* A Service may overrule its pod's readiness either way: by publishNotReadyAddresses, or through a
 * slice.  So while it is unknown, the check stays as it is until that readiness is seen to change.
 */
const struct endpoint *
planner_endpoint(const struct pod_planner *planner, struct instance *instance)
{
    static const struct endpoint ready = {.ready = true}, unready = {.ready = false};
    const struct endpoint *endpoint = endpoints_find(&planner->endpoints, instance->service);
    if (endpoint || !planner_is_unknown(planner, instance, str_or(instance->service, ""))) {
        return endpoint;
    }

    struct instance_memory *memory = &instance->memory;
    memory->seen_ready |= planner->pod->ready;
    memory->seen_unready |= !planner->pod->ready;
    if (memory->seen_ready && memory->seen_unready) {
        return NULL;
    }
    return instance->checks.passing ? &ready : &unready;
}

void
offer_health(struct pod_planner *planner, struct instance *instance,
             const struct endpoint *endpoint)
{
    if (!instance->present || !instance->checks.has_ttl) {
        return;
    }
    bool passing = check_is_passing(planner->pod, endpoint);
    AUTO_FREE char *output = check_output(planner->pod, endpoint);
    if (instance->checks.passing != passing ||
        instance->checks.output != hash_string(HASH_BASIS, output) ||
        refresh_is_due(planner, instance)) {
        offer_update(planner, instance, passing, output);
    }
}

/* If the step that stands is one that was just offered for 'instance', it needs confirmation. */
static void
require_confirmation(struct pod_planner *planner, const struct instance *instance, enum rank before)
{
    if (planner->rank != before && str_eq(planner->plan.call.id, instance->id)) {
        planner->plan.call.needs_confirmation = true;
    }
}

void
offer_critical(struct pod_planner *planner, const struct instance *instance)
{
    enum rank before = planner->rank;
    AUTO_FREE char *output = xasprintf("Pod \"%s\" is not ready", instance->pod_key);
    offer_update(planner, instance, false, output);
    require_confirmation(planner, instance, before);
}

static bool
has_proxy(const struct pod_planner *planner, const struct instance *service)
{
    for (const struct instance *other = instance_table_of_pod(planner->world->table, planner->key);
         other; other = other->next_of_pod) {
        if (other->present && other->destination && str_eq(other->destination, service->id) &&
            sync_owns(planner->options, other)) {
            return true;
        }
    }
    return false;
}

/* The agent removes an instance from the catalog with the token that registered it, which may have
 * been deleted.  So it is first registered with ours.  Returns false if that is not to be done. */
static bool
offer_new_token(struct pod_planner *planner, struct instance *instance, enum rank rank)
{
    const char *token_hash = planner->world->token_hash;
    if (!token_hash || str_eq(instance->token_hash, token_hash)) {
        return false;
    }
    struct refusal *refusal = &instance->memory.refusals[REFUSED_REGISTER];
    if (refusal->message) {
        refusal->wanted = true; /* Or the next plan would try again, and never get to remove it. */
        return false;
    }
    json_object *body = instance_to_body(instance, planner->options->check_ttl, false);
    stamp_body(planner, body);
    return offer_call(planner, rank, CALL_REGISTER, instance->id, instance->id, instance->consul_ns,
                      body);
}

static bool
removal_was_refused(const struct pod_planner *planner)
{
    for (const struct instance *each = instance_table_of_pod(planner->world->table, planner->key);
         each; each = each->next_of_pod) {
        if (each->memory.refusals[REFUSED_DEREGISTER].message) {
            return true;
        }
    }
    return false;
}

void
offer_removal(struct pod_planner *planner, struct instance *instance, enum rank rank)
{
    if (!instance->present) {
        instance_destroy(instance_table_take(planner->world->table, instance->id));
        return;
    }
    if (rank == RANK_REMOVE_GONE && instance->checks.passing && removal_was_refused(planner)) {
        offer_critical(planner, instance); /* Its address may soon be another pod's. */
    }
    if (has_proxy(planner, instance)) {
        return; /* The proxy goes first: without its service, its alias check would pass. */
    }

    enum rank before = planner->rank;
    if (!offer_new_token(planner, instance, rank)) {
        offer_call(planner, rank, CALL_DEREGISTER, instance->id, instance->id, instance->consul_ns,
                   NULL);
    }
    require_confirmation(planner, instance, before);
}
