#include "tests/unit/consul/names/rig.h"

#include <stdio.h>

static const char *
kind_of(const char *name)
{
    return str_eq(name, "edge") ? "Gateway" : "Service";
}

static json_object *
holders_from(const char *words)
{
    json_object *array = json_object_new_array();
    AUTO_STRLIST struct strlist list = {0};
    strlist_split(&list, words, ' ');
    for (size_t i = 0; i < list.count; i++) {
        char ns[20], name[20], purpose[20], basis[20];
        REQUIRE(sscanf(list.items[i], "%19[^/]/%19[^:]:%19[^:]:%19s", ns, name, purpose, basis) ==
                4);
        json_object *item = js_append_object(array);
        js_set_string(item, "namespace", ns);
        js_set_string(item, "kind", kind_of(name));
        js_set_string(item, "name", name);
        js_set_format(item, "uid", "%s%s", ns, name);
        js_set_string(item, "for", purpose);
        js_set_string(item, "basis", basis);
    }
    return array;
}

struct court
court_create(const char *settled, const char *joined)
{
    struct court court = {.cache = node_cache_create()};
    court_grant(&court, "a", "");
    court_grant(&court, "b", "");
    court_grant(&court, "c", "");
    if (settled) {
        court.object = test_json(
            "{'metadata':{'name':'pay','resourceVersion':'7'},'spec':{'name':'pay'},'status':{}}");
        js_set(js_object(court.object, "spec"), "holders", holders_from(settled));
        js_set(js_object(court.object, "status"), "joined", holders_from(joined));
        court.record = name_record_view.parse(court.object);
    }
    return court;
}

void
court_clear(struct court *court)
{
    node_cache_destroy(court->cache);
    json_object_put(court->object);
    name_record_view.destroy(court->record);
    dict_clear(&court->present, NULL);
    dict_clear(&court->gone, NULL);
    name_use_clear(&court->use);
    text_destroy(&court->answer);
}

void
court_grant(struct court *court, const char *ns, const char *names)
{
    AUTO_FREE char *text =
        xasprintf("{'apiVersion':'v1','kind':'Namespace','metadata':{'name':'%s',"
                  "'annotations':{'meshlet.io/consul-names':'%s'}}}",
                  ns, names);
    AUTO_JSON json_object *object = test_json(text);
    REQUIRE(node_cache_load(court->cache, object));
}

void
court_delete(struct court *court, const char *ns, const char *name)
{
    AUTO_FREE char *id = xasprintf("%s/%s/%s/%s%s", kind_of(name), ns, name, ns, name);
    dict_put(&court->gone, id, NULL);
}

void
court_catalog(struct court *court, const char *users)
{
    AUTO_STRLIST struct strlist list = {0};
    strlist_split(&list, users, ' ');
    name_use_clear(&court->use);
    for (size_t i = 0; i < list.count; i++) {
        bool ingress = str_eq(list.items[i], "ingress");
        const char *ns = ingress || str_eq(list.items[i], "vm") ? "" : list.items[i];
        strlist_add_new(&court->use.namespaces, ns);
        if (!ingress) {
            strlist_add_new(&court->use.except_gateways, ns);
        }
    }
    court->use_known = true;
}

void
court_patch(struct court *court, json_object *patch)
{
    JS_FOR_EACH_FIELD (part, patch) {
        JS_FOR_EACH_FIELD (field, part.value) {
            js_set(js_object(court->object, part.name), field.name, json_object_get(field.value));
        }
    }
    name_record_view.destroy(court->record);
    court->record = name_record_view.parse(court->object);
}
