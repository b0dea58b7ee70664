#include "tests/unit/consul/catalog/rig.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

static json_object *
parse_within(const char *before, const char *items, const char *after)
{
    AUTO_FREE char *text = xasprintf("%s%s%s", before, items, after);
    return test_json(text);
}

static json_object *
by_field(const char *items, const char *field)
{
    AUTO_JSON json_object *array = parse_within("[", items, "]");
    json_object *map = json_object_new_object();
    JS_FOR_EACH (item, array) {
        js_set(map, js_string(item, field), json_object_get(item));
    }
    return map;
}

void
rig_agent_has(struct catalog_rig *rig, const char *services, const char *checks)
{
    AUTO_JSON json_object *by_id = by_field(services, "ID");
    AUTO_JSON json_object *by_check = by_field(checks, "CheckID");
    instance_table_destroy(rig->table);
    rig->comparison.agent.table = rig->table = instance_table_create();
    instance_table_take_list(rig->table, js_dump(by_id), js_dump(by_check), false);
}

void
rig_catalog_has(struct catalog_rig *rig, const char *services, const char *checks)
{
    AUTO_JSON json_object *node = parse_within("{'Node': {}, 'Services': [", services, "]}");
    AUTO_JSON json_object *health = parse_within("[", checks, "]");
    const char *text = js_dump(node);
    CHECK(node_copy_take_services(rig->copy, text, strlen(text), true));
    text = js_dump(health);
    CHECK(node_copy_take_checks(rig->copy, text, strlen(text)));
}

const struct pod *
rig_pod_is(struct catalog_rig *rig, const char *uid, const char *conditions)
{
    AUTO_FREE char *text =
        xasprintf("{'kind': 'Pod', 'metadata': {'namespace': 'shop', 'name': 'p', 'uid': '%s',"
                  " 'resourceVersion': '7'}, 'status': {'podIP': '10.0.0.1', 'conditions': [%s]},"
                  " 'spec': {'readinessGates': [{'conditionType': 'meshlet.io/registered'}]}}",
                  uid, conditions);
    AUTO_JSON json_object *pod = test_json(text);
    REQUIRE(node_cache_load(rig->cache, pod));
    return node_cache_pod(rig->cache, "shop/p");
}

struct catalog_rig *
catalog_rig_create(void)
{
    struct catalog_rig *rig = xcalloc(1, sizeof *rig);
    rig->cache = node_cache_create();
    rig->copy = node_copy_create(false);
    rig->table = instance_table_create();
    rig->options.mesh = true;
    rig->comparison = (struct comparison){.catalog = rig->copy,
                                          .agent = {.cache = rig->cache, .options = &rig->options}};
    rig_pod_is(rig, "u1", "{'type': 'ContainersReady', 'status': 'True'}");
    rig_agent_has(rig, WEB, TTL("passing"));
    rig_catalog_has(rig, WEB, SERF "," TTL("passing"));
    return rig;
}

void
catalog_rig_cleanup(struct catalog_rig **rig)
{
    node_cache_destroy((*rig)->cache);
    node_copy_destroy((*rig)->copy);
    instance_table_destroy((*rig)->table);
    free(*rig);
}
