#include "consul/sync/preview.h"

#include "consul/sync/diagnosis.h"
#include "consul/sync/planner.h"
#include "k8s/json/js.h"

/* Plays the agent's own planner against a Consul that accepts everything. */
static void
preview_pod(const struct sync_world *world, struct instance_table *table, const char *key,
            json_object *services, struct problems *problems)
{
    for (;;) {
        AUTO_PLAN struct sync_plan plan = planner_run(world, key);
        sync_plan_apply(&plan, table);
        if (plan.call.type == CALL_NONE) {
            problems_extend(problems, &plan.problems);
            return;
        }
        if (plan.call.type == CALL_REGISTER) {
            js_append(services, agent_call_body(&plan.call));
        }
        agent_call_take_reply(&plan.call, &(struct agent_call_reply){.outcome = OUTCOME_OK}, table,
                              NULL, world->now);
    }
}

void
preview_services(const struct node_cache *cache, const struct sync_options *options,
                 json_object *services, struct problems *problems)
{
    struct instance_table *table = instance_table_create();
    struct sync_world world = {.cache = cache, .options = options, .table = table, .now = 1};

    AUTO_FREE const struct pod **pods = node_cache_pods_by_age(cache);
    for (size_t i = 0; pods[i]; i++) {
        preview_pod(&world, table, pods[i]->meta.key, services, problems);
    }
    instance_table_destroy(table);
}

const char *
preview_reason(const struct node_cache *cache, const struct sync_options *options, const char *key)
{
    struct instance_table *table = instance_table_create();
    struct sync_world world = {.cache = cache, .options = options, .table = table, .now = 1};
    AUTO_PLAN struct sync_plan plan = planner_run(&world, key);
    instance_table_destroy(table);
    return diagnosis_note(plan.reason);
}
