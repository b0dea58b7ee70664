#include "consul/doctor/catalog-copy.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/json/stream.h"
#include "k8s/util/text.h"

struct catalog_copy {
    bool consul_namespaces;
    struct dict nodes, pods, names, hidden;

    /* Of the reply that is being taken. */
    int items;
    bool malformed;
};

struct catalog_copy *
catalog_copy_create(bool consul_namespaces)
{
    struct catalog_copy *catalog = xcalloc(1, sizeof *catalog);
    catalog->consul_namespaces = consul_namespaces;
    return catalog;
}

static void
node_destroy(void *value)
{
    struct catalog_node *node = value;
    free(node->name);
    free(node->address);
    free(node);
}

static void
entries_destroy(void *first)
{
    for (struct catalog_entry *entry = first, *next; entry; entry = next) {
        next = entry->next_of_name;
        instance_destroy(entry->instance);
        free(entry->critical);
        free(entry);
    }
}

void
catalog_copy_destroy(struct catalog_copy *catalog)
{
    if (catalog) {
        dict_clear(&catalog->names, entries_destroy);
        dict_clear(&catalog->pods, NULL);
        dict_clear(&catalog->nodes, node_destroy);
        dict_clear(&catalog->hidden, NULL);
        free(catalog);
    }
}

char *
catalog_copy_key(const char *consul_ns, const char *name)
{
    return str_lower(xasprintf("%s/%s", str_or(consul_ns, ""), str_or(name, "")));
}

static struct catalog_node *
open_node(struct catalog_copy *catalog, json_object *item)
{
    const char *name = str_or(js_string(item, "Node"), "");
    struct catalog_node *node = dict_get(&catalog->nodes, name);
    if (!node) {
        node = xcalloc(1, sizeof *node);
        node->name = xstrdup(name);
        node->address = xstrdup(str_or(js_string(item, "Address"), ""));
        dict_put(&catalog->nodes, name, node);
    }
    return node;
}

static void
take_check(struct catalog_entry *entry, struct catalog_node *node, json_object *check)
{
    const char *id = js_string(check, "CheckID");
    bool critical = js_is(check, "Status", "critical");
    if (str_eq(id, "serfHealth")) {
        node->failed = critical;
        node->alive = !critical;
    } else if (str_eq(id, "_node_maintenance")) {
        node->maintenance = true;
    } else if (str_starts(id, "_service_maintenance")) {
        entry->maintenance = true;
    } else {
        if (!str_empty(js_string(check, "ServiceID"))) {
            instance_add_check(entry->instance, check);
        }
        bool ours = entry->instance->checks.ttl && js_is(check, "Name", CHECK_NAME);
        if (critical && !ours && (!entry->critical || !js_is(check, "Name", ALIAS_CHECK_NAME))) {
            xreplace(&entry->critical, xstrdup(str_or(js_string(check, "Name"), str_or(id, "?"))));
        }
    }
}

static void
take_entry(void *aux, const struct json_stream_item *text)
{
    struct catalog_copy *catalog = aux;
    AUTO_JSON json_object *item = js_parse(text->text, text->length, NULL);
    json_object *service = js_object(item, "Service");
    struct instance *instance = instance_parse(service, catalog->consul_namespaces);
    if (!instance || str_empty(instance->definition->name)) {
        instance_destroy(instance);
        catalog->malformed = true;
        return;
    }
    struct catalog_node *node = open_node(catalog, js_object(item, "Node"));
    struct catalog_entry *entry = xmalloc(sizeof *entry);
    *entry = (struct catalog_entry){.instance = instance,
                                    .node = node,
                                    .gateway = str_ends(js_string(service, "Kind"), "-gateway")};
    JS_FOR_EACH (check, js_array(item, "Checks")) {
        take_check(entry, node, check);
    }
    if (!instance->pod_ns) {
        instance->pod_ns = xstrdup_or_null(js_string(service, "Meta.external-k8s-ns"));
    }

    AUTO_FREE char *key =
        catalog_copy_key(instance->definition->consul_ns, instance->definition->name);
    entry->next_of_name = dict_put(&catalog->names, key, entry);
    if (instance->pod_key) {
        entry->next_of_pod = dict_put(&catalog->pods, instance->pod_key, entry);
    }
}

bool
catalog_copy_take_name(struct catalog_copy *catalog, const char *reply, size_t length)
{
    catalog->malformed = false;
    return reply[strspn(reply, " \t\r\n")] == '[' &&
           json_stream_all(reply, length, take_entry, catalog) && !catalog->malformed;
}

static void
take_node(void *aux, const struct json_stream_item *text)
{
    struct catalog_copy *catalog = aux;
    AUTO_JSON json_object *item = js_parse(text->text, text->length, NULL);
    if (js_string(item, "Node")) {
        open_node(catalog, item);
        catalog->items++;
    } else {
        catalog->malformed = true;
    }
}

int
catalog_copy_take_nodes(struct catalog_copy *catalog, const char *reply, size_t length)
{
    catalog->malformed = false;
    catalog->items = 0;
    bool whole = json_stream_all(reply, length, take_node, catalog);
    return whole && !catalog->malformed ? catalog->items : -1;
}

void
catalog_copy_hide(struct catalog_copy *catalog, const char *key)
{
    dict_put(&catalog->hidden, key, NULL);
}

const struct dict *
catalog_copy_hidden(const struct catalog_copy *catalog)
{
    return &catalog->hidden;
}

bool
catalog_copy_hides(const struct catalog_copy *catalog, const char *key)
{
    return dict_has(&catalog->hidden, key);
}

const struct dict *
catalog_copy_nodes(const struct catalog_copy *catalog)
{
    return &catalog->nodes;
}

const struct dict *
catalog_copy_pods(const struct catalog_copy *catalog)
{
    return &catalog->pods;
}

const struct dict *
catalog_copy_names(const struct catalog_copy *catalog)
{
    return &catalog->names;
}

bool
catalog_copy_is_passing(const struct catalog_entry *entry)
{
    const struct instance_checks *checks = &entry->instance->checks;
    return (!checks->ttl || checks->passing) && !entry->critical && !entry->maintenance &&
           !entry->node->failed && !entry->node->maintenance;
}
