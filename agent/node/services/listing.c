/* What the status socket shows of the services job. */
#include "agent/node/services/state.h"
#include "agent/settings/settings.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

static bool
is_listed(const struct services *services, const struct instance *instance)
{
    return instance->owner == OWNER_OTHER ? instance->checks.has_ttl
                                          : sync_owns(&services->context->settings->sync, instance);
}

static const char *
kind_of(const struct instance *instance)
{
    return instance->owner == OWNER_OTHER ? "legacy"
           : instance->destination        ? "proxy"
           : instance->plain              ? "plain"
                                          : "mesh";
}

static const char *
state_of(const struct services *services, const struct instance *instance)
{
    if (!instance->plain && services_yielding(services)) {
        return "yielding";
    }
    if (instance->memory.refusals[REFUSED_REGISTER].message) {
        return "refused";
    }
    if (!instance->present) {
        return services->context->settings->dry_run ? "dry-run" : "pending";
    }
    return instance->memory.held ? "held" : "registered";
}

static json_object *
describe(const struct services *services, const struct instance *instance)
{
    /* A proxy follows its service through the alias check. */
    const struct instance *service = instance_table_get(&services->table, instance->destination);
    bool passing = (service ? service : instance)->checks.passing;

    json_object *item = json_object_new_object();
    js_set_string(item, "id", instance->id);
    js_set_string(item, "name", str_or(instance->name, ""));
    js_set_string(item, "kind", kind_of(instance));
    js_set_string(item, "namespace", instance->pod_ns);
    js_set_string(item, "pod", instance->pod_name);
    js_set_string(item, "service", str_or(instance->service, ""));
    js_set_string(item, "address", str_or(instance->address, ""));
    js_set_int(item, "port", instance->port);
    js_set_string(item, "status", passing ? "passing" : "critical");
    js_set_string(item, "state", state_of(services, instance));
    js_set_string(item, "consul_namespace", str_or(instance->consul_ns, ""));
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
listing_build(void *job)
{
    const struct services *services = job;
    json_object *items = json_object_new_array();
    DICT_FOR_EACH (entry, &services->table.instances) {
        if (is_listed(services, entry->value)) {
            js_append(items, describe(services, entry->value));
        }
    }
    json_object_array_sort(items, compare_items);
    return items;
}

void
listing_count(const void *job, json_object *counts)
{
    const struct services *services = job;
    int64_t instances = 0, critical = 0;
    DICT_FOR_EACH (entry, &services->table.instances) {
        const struct instance *instance = entry->value;
        if (instance->present && is_listed(services, instance)) {
            instances++;
            critical += instance->checks.has_ttl && !instance->checks.passing;
        }
    }
    js_set_int(counts, "instances", instances);
    js_set_int(counts, "instances_critical", critical);
}
