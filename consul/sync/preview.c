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
        if (plan.step.type == STEP_NONE) {
            problems_extend(problems, &plan.problems);
            return;
        }
        if (plan.step.type == STEP_REGISTER) {
            js_append(services, json_object_get(plan.step.body));
        }
        step_take_reply(&plan.step, &(struct step_reply){.status = 200}, world->registry, NULL,
                        world->now);
    }
}

void
preview_services(const struct cluster *cluster, const struct sync_options *options,
                 json_object *services, struct problems *problems)
{
    struct registry registry = {0};
    struct sync_world world = {
        .cluster = cluster, .options = options, .registry = &registry, .now = 1};

    AUTO_FREE const struct pod **pods = cluster_pods_by_age(cluster);
    for (size_t i = 0; pods[i]; i++) {
        preview_pod(&world, pods[i]->meta.key, services, problems);
    }
    registry_clear(&registry);
}
