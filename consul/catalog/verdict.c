#include "consul/catalog/verdict.h"

#include "consul/sync/diagnosis.h"
#include "k8s/util/text.h"

static bool
is_unwanted(const struct sync_plan *plan, struct certainty certain)
{
    switch (plan->reason) {
    case FOUND_SYSTEM_NAMESPACE:
    case FOUND_DENIED_NAMESPACE:
    case FOUND_UNLISTED_NAMESPACE:
    case FOUND_PLAIN_OFF:
    case FOUND_MESH_OFF:
        return true;
    case FOUND_YIELDING:
        return certain.yielding;
    case FOUND_NO_SERVICE:
    case FOUND_SERVICE_IGNORED:
    case FOUND_NOT_OPTED_IN:
    case FOUND_OPTED_OUT:
    case FOUND_NOT_THE_ONE:
    case FOUND_NOT_LISTED:
        return certain.services;
    default:
        return false;
    }
}

/* With a NULL 'service', for any. */
static bool
has_instance(const struct sync_plan *plan, const struct sync_world *world, const struct pod *pod,
             const char *service)
{
    for (const struct instance *instance = instance_table_of_pod(world->table, pod->meta.key);
         instance; instance = instance->next_of_pod) {
        const struct instance_fate *fate = dict_get(&plan->fates, instance->id);
        if (instance_is_present(instance) && world_pod_of(world, instance) &&
            !(fate && fate->state == INSTANCE_LEAVING) &&
            (!service || str_eq(service, str_or(fate ? fate->service : NULL, instance->service)))) {
            return true;
        }
    }
    return false;
}

/* A problem alone is no obstacle: many leave the pod registered. */
static bool
is_registered(const struct sync_plan *plan, const struct sync_world *world, const struct pod *pod)
{
    DICT_FOR_EACH (entry, &plan->fates) {
        const struct instance_fate *fate = entry->value;
        if (!fate->dropped && (fate->state == INSTANCE_RESERVED ||
                               fate->state == INSTANCE_CLAIMED || fate->state == INSTANCE_LOST)) {
            return false;
        }
    }
    for (const struct pod_finding *each = plan->findings; each < plan->findings + plan->n_findings;
         each++) {
        if (each->obstacle ||
            (each->code == FOUND_SERVICE && !has_instance(plan, world, pod, each->service))) {
            return false;
        }
    }
    return plan->rank != RANK_SERVICE && plan->rank != RANK_PROXY &&
           has_instance(plan, world, pod, NULL);
}

static const struct problem *
worst_problem(const struct problems *problems)
{
    const struct problem *worst = NULL;
    for (size_t i = 0; i < problems->count; i++) {
        if (!worst || reason_severity(problems->items[i].code) > reason_severity(worst->code)) {
            worst = &problems->items[i];
        }
    }
    return worst;
}

struct pod_verdict
verdict_of(const struct sync_plan *plan, const struct sync_world *world, const struct pod *pod,
           struct certainty certain)
{
    const struct problem *problem = worst_problem(&plan->problems);
    if (!certain.settings) {
        return (struct pod_verdict){.kind = VERDICT_PENDING};
    } else if (is_unwanted(plan, certain)) {
        return (struct pod_verdict){.kind = VERDICT_UNWANTED,
                                    .message = diagnosis_note(plan->reason)};
    } else if (certain.agent && is_registered(plan, world, pod)) {
        return (struct pod_verdict){.kind = VERDICT_REGISTERED};
    } else if (problem && problem->code == REASON_UNSUPPORTED_INJECTOR) {
        return (struct pod_verdict){.kind = VERDICT_UNWANTED, .message = problem->message};
    } else if (problem && reason_severity(problem->code) == SEVERITY_ERROR) {
        return (struct pod_verdict){VERDICT_BLOCKED, problem->code, problem->message};
    }
    return (struct pod_verdict){.kind = VERDICT_PENDING};
}
