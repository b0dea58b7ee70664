#include "agent/node/services/listing.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"

static const char *
kind_of(const struct instance *instance)
{
    return instance->owner == OWNER_OTHER ? "legacy"
           : instance->destination        ? "proxy"
           : instance->plain              ? "plain"
                                          : "mesh";
}

static const char *const standings[] = {
    [STANDING_REGISTERED] = "registered",
    [STANDING_PENDING] = "pending",
    [STANDING_HELD] = "held",
    [STANDING_DRY_RUN] = "dry-run",
    [STANDING_REFUSED] = "refused",
    [STANDING_YIELDING] = "yielding",
};

static json_object *
describe(const struct sync_world *world, const struct instance *instance)
{
    /* A proxy follows its service through the alias check. */
    const struct instance *service = instance_table_get(world->table, instance->destination);
    bool passing = (service ? service : instance)->checks.passing;

    json_object *item = json_object_new_object();
    js_set_string(item, "id", instance->id);
    js_set_string(item, "name", str_or(instance->definition->name, ""));
    js_set_string(item, "kind", kind_of(instance));
    js_set_string(item, "namespace", instance->pod_ns);
    js_set_string(item, "pod", instance->pod_name);
    js_set_string(item, "service", str_or(instance->service, ""));
    js_set_string(item, "address", str_or(instance->definition->address, ""));
    js_set_int(item, "port", instance->definition->port);
    js_set_string(item, "status", passing ? "passing" : "critical");
    js_set_string(item, "state", standings[world_standing(world, instance)]);
    js_set_string(item, "consul_namespace", str_or(instance->definition->consul_ns, ""));
    return item;
}

static int
compare_items(const void *left, const void *right)
{
    json_object *a = *(json_object *const *) left, *b = *(json_object *const *) right;
    static const char *const fields[] = {"namespace", "pod", "id"};
    int order = 0;
    for (size_t i = 0; !order && i < ARRAY_SIZE(fields); i++) {
        order = str_cmp(js_string(a, fields[i]), js_string(b, fields[i]));
    }
    return order;
}

json_object *
listing_build(const struct sync_world *world)
{
    json_object *items = json_object_new_array();
    DICT_FOR_EACH (entry, instance_table_all(world->table)) {
        if (world_tends(world, entry->value)) {
            js_append(items, describe(world, entry->value));
        }
    }
    json_object_array_sort(items, compare_items);
    return items;
}

void
listing_count(const struct sync_world *world, json_object *counts)
{
    int64_t instances = 0, critical = 0;
    DICT_FOR_EACH (entry, instance_table_all(world->table)) {
        const struct instance *instance = entry->value;
        if (instance_is_present(instance) && world_tends(world, instance)) {
            instances++;
            critical += instance->checks.ttl && !instance->checks.passing;
        }
    }
    js_set_int(counts, "instances", instances);
    js_set_int(counts, "instances_critical", critical);
}
