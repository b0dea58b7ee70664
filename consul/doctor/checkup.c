#include "consul/doctor/checkup.h"

#include <stdlib.h>

#include "consul/sync/diagnosis.h"
#include "consul/sync/planner.h"
#include "k8s/util/text.h"

bool
checkup_is_of(const struct snapshot *snapshot, const struct catalog_entry *entry,
              const struct pod *pod)
{
    const struct instance *instance = entry->instance;
    if (instance->owner == OWNER_OTHER) {
        return world_is_self_registered(instance, pod);
    }
    return instance_is_of(instance, pod) && !pod->finished &&
           (instance->pod_uid || snapshot_is_local(snapshot, entry));
}

static bool
is_unknown(void *snapshot, const char *ns, const char *pod, const char *service)
{
    return snapshot_is_unknown(snapshot, ns, pod, service);
}

/* A node that has been renamed leaves a copy behind under its old name. */
static void
take_actual(struct checkup *checkup, const struct snapshot *snapshot)
{
    const struct catalog_entry *entry =
        dict_get(catalog_copy_pods(snapshot->catalog), checkup->pod->meta.key);
    for (; entry; entry = entry->next_of_pod) {
        const struct catalog_entry *copy = dict_get(&checkup->actual, entry->instance->id);
        if (checkup_is_of(snapshot, entry, checkup->pod) && (!copy || copy->node->failed)) {
            dict_put(&checkup->actual, entry->instance->id, (void *) entry);
        }
    }
    DICT_FOR_EACH (each, &checkup->actual) {
        struct instance *instance = instance_copy(((struct catalog_entry *) each->value)->instance);
        instance->state = INSTANCE_LIVE;
        instance_table_put(checkup->table, instance);
    }
}

struct checkup
checkup_run(const struct snapshot *snapshot, const struct pod *pod)
{
    struct checkup checkup = {.pod = pod, .table = instance_table_create()};
    checkup.world = (struct sync_world){
        .cache = snapshot->cache,
        .options = snapshot_options(snapshot, pod->node),
        .table = checkup.table,
        .now = 1,
        .is_unknown = is_unknown,
        .aux = (void *) snapshot,
    };
    if (snapshot->catalog) {
        take_actual(&checkup, snapshot);
    }
    for (;;) {
        checkup.plan = planner_run(&checkup.world, pod->meta.key);
        sync_plan_apply(&checkup.plan, checkup.table);
        if (checkup.plan.call.type == CALL_NONE) {
            checkup.wanted = instance_table_of_pod(checkup.table, pod->meta.key);
            return checkup;
        }
        agent_call_take_reply(&checkup.plan.call, &(struct agent_call_reply){.outcome = OUTCOME_OK},
                              checkup.table, NULL, checkup.world.now);
        sync_plan_clear(&checkup.plan);
    }
}

void
checkup_clear(struct checkup *checkup)
{
    dict_clear(&checkup->actual, NULL);
    sync_plan_clear(&checkup->plan);
    instance_table_destroy(checkup->table);
}

json_object *
checkup_explain(const struct checkup *checkup)
{
    return diagnosis_of_pod(&(struct diagnosis_input){.world = &checkup->world,
                                                      .node = checkup->pod->node,
                                                      .ns = checkup->pod->meta.ns,
                                                      .name = checkup->pod->meta.name,
                                                      .problems = &checkup->plan.problems});
}

void
checkup_names(const struct snapshot *snapshot, struct dict *names)
{
    DICT_FOR_EACH (entry, node_cache_pods(snapshot->cache)) {
        const struct pod *pod = entry->value;
        if (str_empty(pod->node) || !snapshot_covers_pod(snapshot, pod)) {
            continue;
        }
        AUTO_CHECKUP struct checkup checkup = checkup_run(snapshot, pod);
        for (const struct instance *each = checkup.wanted; each; each = each->next_of_pod) {
            AUTO_FREE char *key =
                catalog_copy_key(each->definition->consul_ns, each->definition->name);
            if (!dict_has(names, key)) {
                dict_put(names, key, xstrdup(each->definition->name));
            }
        }
    }
}
