#include "consul/sync/pod-health.h"

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* Consul does not tell a check's age, so a new process refreshes each one; but not with a TTL like
 * the default, which is there to make refreshing needless. */
#define ENDLESS_TTL SECONDS(365 * 24 * 3600)

struct health_pass {
    struct sync_plan *plan;
    const struct sync_world *world;
    const struct endpoints *endpoints;
    bool refresh_only;
};

static enum readiness_seen
readiness_of(const struct pod *pod)
{
    return pod->ready_but_for_gate ? SEEN_READY : SEEN_UNREADY;
}

static const struct endpoint *
endpoint_of(const struct sync_plan *plan, const struct endpoints *endpoints,
            const struct instance *instance)
{
    const struct instance_fate *fate = dict_get(&plan->fates, instance->id);
    return endpoints_find(endpoints, fate && fate->service ? fate->service : instance->service);
}

static bool
service_is_unknown(const struct sync_plan *plan, const struct sync_world *world,
                   const struct instance *instance)
{
    return plan->endpoints_unknown || world_service_is_unknown(world, instance);
}

/* A Service may overrule its pod's readiness either way: by publishNotReadyAddresses, or through a
 * slice.  So while it is unknown, the check stays as it is until that readiness is seen to change.
 */
bool
pod_health_is_passing(const struct sync_plan *plan, const struct sync_world *world,
                      const struct pod *pod, const struct endpoints *endpoints,
                      const struct instance *instance)
{
    const struct endpoint *endpoint = endpoint_of(plan, endpoints, instance);
    if (!endpoint && service_is_unknown(plan, world, instance) &&
        (instance->history.seen | readiness_of(pod)) != SEEN_BOTH) {
        return instance->checks.passing && !pod->meta.deleting;
    }
    return check_is_passing(pod, endpoint);
}

/* By the TTL that the check carries, which need not be the one in the settings. */
static bool
refresh_is_due(const struct health_pass *pass, const struct instance *instance)
{
    int64_t ttl = ENDLESS_TTL, refreshed_at = instance->history.refreshed_at;
    scalar_duration(instance->checks.ttl, &ttl);
    int64_t due = refreshed_at || ttl >= ENDLESS_TTL ? refreshed_at + MAX(ttl / 3, 1) : 0;
    if (due > pass->world->now) {
        sync_plan_wake(pass->plan, due);
    }
    return due <= pass->world->now || instance->history.probing;
}

/* Takes 'output' over. */
static void
offer_update(const struct health_pass *pass, const struct instance *instance, enum call_rank rank,
             bool passing, char *output, bool needs_confirmation)
{
    AUTO_FREE char *id = check_id(instance->pod_ns, instance->id);
    struct agent_call call =
        agent_call_make(CALL_UPDATE_CHECK, instance->id, id, instance->definition->consul_ns);
    call.passing = passing;
    call.text = output;
    call.needs_confirmation = needs_confirmation;
    sync_plan_offer(pass->plan, pass->world, rank, call);
}

static enum finding_code
finding_of(const struct pod *pod, bool should_pass, bool passes)
{
    return pod->meta.deleting       ? FOUND_DRAINING
           : should_pass && !passes ? (pod->ready_but_for_gate ? FOUND_CHECK_STILL_CRITICAL
                                                               : FOUND_PUBLISHED_STILL_CRITICAL)
           : should_pass            ? (pod->ready_but_for_gate ? FOUND_READY : FOUND_PUBLISHED)
           : passes                 ? FOUND_CHECK_STILL_PASSING
                                    : FOUND_UNREADY;
}

/* With discard_check_output or a small check_output_max_size, Consul keeps less than it is given.
 */
static bool
output_is_wrong(const struct instance *instance, const char *output)
{
    uint64_t hash = hash_string(HASH_BASIS, output);
    bool listed = instance->digest != 0;
    return instance->checks.output != hash && instance->history.output_sent != hash &&
           !(listed && instance->checks.output_cut);
}

static void
follow(const struct health_pass *pass, const struct instance *instance, const struct pod *pod,
       bool paused)
{
    struct sync_plan *plan = pass->plan;
    struct instance_fate *fate = sync_plan_fate(plan, instance);
    bool passes = instance->checks.passing;
    bool should_pass = pod_health_is_passing(plan, pass->world, pod, pass->endpoints, instance);
    plan->health = MAX(plan->health, finding_of(pod, should_pass, passes));
    if (!endpoint_of(plan, pass->endpoints, instance) &&
        service_is_unknown(plan, pass->world, instance)) {
        fate->seen = readiness_of(pod);
    }
    if (fate->state == INSTANCE_LEAVING && !passes) {
        return; /* Its removal may have to wait, but it gets no traffic again. */
    }

    AUTO_FREE char *output = check_output(pod->meta.key, pod->meta.deleting, should_pass);
    bool differs = passes != should_pass ||
                   (fate->state != INSTANCE_LEAVING && output_is_wrong(instance, output));
    bool due = refresh_is_due(pass, instance);
    if (due || (differs && !paused)) {
        enum call_rank rank = passes && !should_pass ? RANK_CRITICAL
                              : passes && due        ? RANK_REFRESH
                                                     : RANK_HEALTH;
        offer_update(pass, instance, rank, should_pass, STEAL(output), false);
    }
}

static bool
removal_is_refused(const struct sync_world *world, const struct instance *instance)
{
    for (const struct instance *each = instance_table_of_pod(world->table, instance->pod_key); each;
         each = each->next_of_pod) {
        if (each->state == INSTANCE_LEAVING &&
            refusals_message(each->history.refusals, WRITE_DEFINITION | WRITE_REMOVAL)) {
            return true;
        }
    }
    return false;
}

static void
plan_check(const struct health_pass *pass, const struct instance *instance)
{
    const struct sync_world *world = pass->world;
    bool paused = pass->refresh_only || (world->yielding && instance->owner != OWNER_MESHLET);
    const struct pod *pod = world_pod_of(world, instance);
    if (pod) {
        follow(pass, instance, pod, paused);
    } else if (!instance->checks.passing) {
        return;
    } else if (world_pod_is_unknown(world, instance)) {
        if (refresh_is_due(pass, instance)) {
            offer_update(pass, instance, RANK_REFRESH, true,
                         check_output(instance->pod_key, false, true), false);
        }
    } else if (!paused && (instance->owner == OWNER_OTHER || removal_is_refused(world, instance))) {
        /* The instance outlives its pod, whose address may soon be another's. */
        offer_update(pass, instance, RANK_CRITICAL, false,
                     check_output(instance->pod_key, false, false), true);
    }
}

static void
plan_checks(const struct health_pass *pass, const char *key)
{
    for (const struct instance *each = instance_table_of_pod(pass->world->table, key); each;
         each = each->next_of_pod) {
        if (instance_is_present(each) && each->checks.ttl && world_tends(pass->world, each)) {
            plan_check(pass, each);
        }
    }
}

void
pod_health_plan(struct sync_plan *plan, const struct sync_world *world, const char *key,
                const struct endpoints *endpoints)
{
    plan_checks(&(struct health_pass){plan, world, endpoints, false}, key);
}

struct sync_plan
pod_health_refresh(const struct sync_world *world, const char *key)
{
    const struct pod *pod = node_cache_pod(world->cache, key);
    struct sync_plan plan = SYNC_PLAN_EMPTY;
    AUTO_ENDPOINTS struct endpoints endpoints = {0};
    if (pod) {
        endpoints = sync_plan_endpoints(&plan, world, pod);
    }
    plan_checks(&(struct health_pass){&plan, world, &endpoints, true}, key);
    return plan;
}
