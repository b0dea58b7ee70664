#include "consul/sync/server-cache.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/json/stream.h"
#include "k8s/util/scalar.h"

#define NAME_FRESH_FOR SECONDS(2)

static void
name_fact_destroy(void *value)
{
    struct name_fact *fact = value;
    if (fact) {
        name_use_clear(&fact->use);
        free(fact);
    }
}

void
facts_expire(struct facts *facts, int64_t cutoff)
{
    DICT_FOR_EACH (entry, &facts->names) {
        if (((const struct name_fact *) entry->value)->read_at < cutoff) {
            name_fact_destroy(dict_remove(&facts->names, entry->key));
        }
    }
    dict_clear(&facts->namespaces, free);
}

void
facts_clear(struct facts *facts)
{
    facts_expire(facts, NEVER);
    *facts = (struct facts){0};
}

static char *
name_key(const char *consul_ns, const char *name)
{
    return str_lower(object_key(consul_ns, name));
}

struct name_fact *
facts_name(const struct facts *facts, const char *consul_ns, const char *name)
{
    AUTO_FREE char *key = name_key(consul_ns, name);
    return dict_get(&facts->names, key);
}

bool
name_fact_is_fresh(const struct name_fact *fact, int64_t now)
{
    return fact && now - fact->read_at < NAME_FRESH_FOR;
}

static void
count_instance(void *use, const struct split_item *item)
{
    /* One that cannot be read counts as a stranger's. */
    AUTO_JSON json_object *instance = js_parse(item->text, item->length, NULL);
    name_use_add(use, instance);
}

bool
facts_take_catalog(struct facts *facts, const char *consul_ns, const char *name, const char *reply,
                   int64_t now)
{
    struct name_fact *fact = xcalloc(1, sizeof *fact);
    fact->read_at = now;
    if (reply[strspn(reply, " \t\r\n")] != '[' ||
        !split_all(reply, strlen(reply), count_instance, &fact->use)) {
        name_fact_destroy(fact);
        return false;
    }

    /* A fresh fact may count a use of ours that has not yet reached the catalog. */
    const struct name_fact *old = facts_name(facts, consul_ns, name);
    for (size_t i = 0; name_fact_is_fresh(old, now) && i < old->use.namespaces.count; i++) {
        strlist_add_new(&fact->use.namespaces, old->use.namespaces.items[i]);
    }
    AUTO_FREE char *key = name_key(consul_ns, name);
    name_fact_destroy(dict_put(&facts->names, key, fact));
    return true;
}

void
facts_take_proxy_defaults(struct facts *facts, const char *reply, int64_t now)
{
    AUTO_JSON json_object *entries = reply ? js_parse(reply, strlen(reply), NULL) : NULL;
    const char *mode = js_string(js_find(entries, "Name", "global"), "MeshGateway.Mode");
    facts->gateway_missing =
        js_array(entries, "") && !str_eq(mode, "local") && !str_eq(mode, "remote");
    facts->gateway_read_at = now;
}

enum namespace_fact
facts_namespace(const struct facts *facts, const char *consul_ns)
{
    const enum namespace_fact *fact = dict_get(&facts->namespaces, consul_ns);
    return fact ? *fact : str_eq(consul_ns, "default") ? NAMESPACE_EXISTS : NAMESPACE_UNREAD;
}

void
facts_set_namespace(struct facts *facts, const char *consul_ns, enum namespace_fact fact)
{
    enum namespace_fact *value = xmalloc(sizeof *value);
    *value = fact;
    free(dict_put(&facts->namespaces, consul_ns, value));
}
