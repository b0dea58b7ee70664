#include "consul/sync/plan.h"

#include <stdlib.h>

#include "consul/registration/budget.h"
#include "consul/registration/builder.h"

void
sync_plan_wake(struct sync_plan *plan, int64_t when)
{
    plan->wake_at = MIN(plan->wake_at, when);
}

void
sync_plan_find(struct sync_plan *plan, enum finding_code code, bool obstacle, const char *service)
{
    plan->findings = xgrow(plan->findings, plan->n_findings, sizeof *plan->findings);
    plan->findings[plan->n_findings++] = (struct pod_finding){code, obstacle, service};
    if (obstacle && !plan->reason) {
        plan->reason = code;
    }
}

struct endpoints
sync_plan_endpoints(struct sync_plan *plan, const struct sync_world *world, const struct pod *pod)
{
    bool cared_for = world_in_scope(world, pod->meta.ns, false) ||
                     instance_table_of_pod(world->table, pod->meta.key);
    plan->endpoints_unknown =
        pod_is_addressable(pod) &&
        !budget_allows_endpoints(world->cache, pod, cared_for ? &plan->problems : NULL);
    return plan->endpoints_unknown ? (struct endpoints){0} : builder_endpoints(world->cache, pod);
}

const struct instance *
sync_plan_instance(const struct sync_plan *plan, const struct sync_world *world, const char *id)
{
    const struct instance_fate *fate = dict_get(&plan->fates, id);
    if (fate && (fate->claim || fate->dropped)) {
        return fate->claim;
    }
    return instance_table_get(world->table, id);
}

struct instance_fate *
sync_plan_fate(struct sync_plan *plan, const struct instance *instance)
{
    struct instance_fate *fate = dict_get(&plan->fates, instance->id);
    if (!fate) {
        fate = xcalloc(1, sizeof *fate);
        fate->state = instance->state;
        dict_put(&plan->fates, instance->id, fate);
    }
    return fate;
}

struct instance_fate *
sync_plan_claim(struct sync_plan *plan, const struct sync_world *world, struct instance *wanted)
{
    const struct instance *known = sync_plan_instance(plan, world, wanted->id);
    if (known && instance_was_registered(known)) {
        instance_destroy(wanted);
        return sync_plan_fate(plan, known);
    }
    struct instance_fate *fate = sync_plan_fate(plan, wanted);
    instance_destroy(fate->claim);
    fate->claim = wanted;
    fate->state = wanted->state;
    return fate;
}

bool
sync_plan_offer(struct sync_plan *plan, const struct sync_world *world, enum call_rank rank,
                struct agent_call call)
{
    const struct instance *instance = sync_plan_instance(plan, world, call.id);
    if (instance) {
        sync_plan_fate(plan, instance)->writes |= agent_call_kind(&call);
    }
    int64_t retry_at = agent_call_retry_at(&call, world->table);
    bool refused = retry_at > world->now;
    if (refused) {
        sync_plan_wake(plan, retry_at);
    }
    if (refused || rank >= plan->rank) {
        agent_call_clear(&call);
    } else {
        agent_call_clear(&plan->call);
        plan->call = call;
        plan->rank = rank;
    }
    return !refused;
}

static void
apply_fate(struct instance_fate *fate, const char *id, struct instance_table *table)
{
    if (fate->dropped) {
        instance_destroy(instance_table_take(table, id));
    }
    if (fate->claim) {
        instance_table_put(table, STEAL(fate->claim));
    }
    struct instance *instance = instance_table_edit(table, id);
    if (!instance) {
        return;
    }
    struct instance_history *history = &instance->history;
    instance->state = fate->state;
    history->seen |= fate->seen;
    refusals_keep(&history->refusals, fate->writes);
    if (instance->owner == OWNER_OTHER && fate->service) {
        xreplace(&instance->service, xstrdup(fate->service)); /* Its Meta need not say. */
    }
}

void
sync_plan_apply(struct sync_plan *plan, struct instance_table *table)
{
    DICT_FOR_EACH (entry, &plan->fates) {
        apply_fate(entry->value, entry->key, table);
    }
}

static void
fate_destroy(void *value)
{
    struct instance_fate *fate = value;
    instance_destroy(fate->claim);
    free(fate);
}

void
sync_plan_clear(struct sync_plan *plan)
{
    agent_call_clear(&plan->call);
    dict_clear(&plan->fates, fate_destroy);
    free(plan->findings);
    problems_clear(&plan->problems);
}
