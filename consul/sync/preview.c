#include "consul/sync/preview.h"

#include "consul/sync/sync.h"
#include "k8s/json/js.h"

/* Plays the agent's own planner against a Consul that accepts everything. */
static void
preview_pod(const struct sync_world *world, const char *key, json_object *services,
            struct problems *problems)
{
    for (;;) {
        AUTO_PLAN struct sync_plan plan = sync_plan_pod(world, key);
        if (plan.call.type == CALL_NONE) {
            problems_extend(problems, &plan.problems);
            return;
        }
        if (plan.call.type == CALL_REGISTER) {
            js_append(services, json_object_get(plan.call.body));
        }
        agent_call_take_reply(&plan.call, &(struct agent_call_reply){.status = 200}, world->table,
                              NULL, world->now);
    }
}

void
preview_services(const struct node_cache *cache, const struct sync_options *options,
                 json_object *services, struct problems *problems)
{
    struct instance_table table = {0};
    struct sync_world world = {.cache = cache, .options = options, .table = &table, .now = 1};

    AUTO_FREE const struct pod **pods = node_cache_pods_by_age(cache);
    for (size_t i = 0; pods[i]; i++) {
        preview_pod(&world, pods[i]->meta.key, services, problems);
    }
    instance_table_clear(&table);
}
