#include "agent/node/catalog/sides.h"

#include "agent/node/catalog/node-watch.h"
#include "consul/sync/planner.h"
#include "k8s/util/scalar.h"

bool
catalog_sides_compare(const struct catalog_sides *sides, struct comparison *comparison)
{
    const struct catalog_source *source = &sides->source;
    comparison->catalog = node_watch_copy(sides->watch);
    comparison->agent = source->world(source->aux, NULL);
    struct certainty certain = source->certainty(source->aux);
    return comparison->catalog && certain.settings && certain.agent;
}

/* The planner changes nothing, so a verdict is made afresh and can never be out of date. */
static struct pod_verdict
judge(const struct catalog_source *source, const struct pod *pod, struct sync_plan *plan)
{
    struct sync_world world = source->world(source->aux, pod->meta.ns);
    *plan = planner_run(&world, pod->meta.key);
    return verdict_of(plan, &world, pod, source->certainty(source->aux));
}

struct gate_decision
catalog_sides_gate(const struct catalog_sides *sides, const struct pod *pod)
{
    AUTO_PLAN struct sync_plan plan = SYNC_PLAN_EMPTY;
    struct comparison comparison;
    return gate_decide(&(struct gate_input){
        .pod = pod,
        .verdict = judge(&sides->source, pod, &plan),
        .obstacle = node_watch_obstacle(sides->watch),
        .comparison = catalog_sides_compare(sides, &comparison) ? &comparison : NULL,
    });
}

bool
catalog_sides_settled(const struct catalog_sides *sides, const struct pod *pod)
{
    AUTO_PLAN struct sync_plan plan = SYNC_PLAN_EMPTY;
    struct pod_verdict verdict = judge(&sides->source, pod, &plan);
    return sides->source.certainty(sides->source.aux).services && !plan.problems.count &&
           (verdict.kind == VERDICT_UNWANTED || verdict.kind == VERDICT_REGISTERED);
}
