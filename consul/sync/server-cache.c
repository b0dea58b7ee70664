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
server_cache_expire(struct server_cache *server_cache, int64_t cutoff)
{
    DICT_FOR_EACH (entry, &server_cache->names) {
        if (((const struct name_fact *) entry->value)->read_at < cutoff) {
            name_fact_destroy(dict_remove(&server_cache->names, entry->key));
        }
    }
    dict_clear(&server_cache->namespaces, free);
}

void
server_cache_clear(struct server_cache *server_cache)
{
    server_cache_expire(server_cache, NEVER);
    *server_cache = (struct server_cache){0};
}

static char *
name_key(const char *consul_ns, const char *name)
{
    return str_lower(object_key(consul_ns, name));
}

struct name_fact *
server_cache_name(const struct server_cache *server_cache, const char *consul_ns, const char *name)
{
    AUTO_FREE char *key = name_key(consul_ns, name);
    return dict_get(&server_cache->names, key);
}

bool
name_fact_is_fresh(const struct name_fact *fact, int64_t now)
{
    return fact && now - fact->read_at < NAME_FRESH_FOR;
}

static void
count_instance(void *use, const struct json_stream_item *item)
{
    /* One that cannot be read counts as a stranger's. */
    AUTO_JSON json_object *instance = js_parse(item->text, item->length, NULL);
    name_use_add(use, instance);
}

bool
server_cache_take_catalog(struct server_cache *server_cache, const char *consul_ns,
                          const char *name, const char *reply, int64_t now)
{
    struct name_fact *fact = xcalloc(1, sizeof *fact);
    fact->read_at = now;
    if (reply[strspn(reply, " \t\r\n")] != '[' ||
        !json_stream_all(reply, strlen(reply), count_instance, &fact->use)) {
        name_fact_destroy(fact);
        return false;
    }

    /* A fresh fact may count a use of ours that has not yet reached the catalog. */
    const struct name_fact *old = server_cache_name(server_cache, consul_ns, name);
    for (size_t i = 0; name_fact_is_fresh(old, now) && i < old->use.namespaces.count; i++) {
        strlist_add_new(&fact->use.namespaces, old->use.namespaces.items[i]);
    }
    AUTO_FREE char *key = name_key(consul_ns, name);
    name_fact_destroy(dict_put(&server_cache->names, key, fact));
    return true;
}

void
server_cache_take_proxy_defaults(struct server_cache *server_cache, const char *reply, int64_t now)
{
    AUTO_JSON json_object *entries = reply ? js_parse(reply, strlen(reply), NULL) : NULL;
    const char *mode = js_string(js_find(entries, "Name", "global"), "MeshGateway.Mode");
    server_cache->gateway_missing =
        js_array(entries, "") && !str_eq(mode, "local") && !str_eq(mode, "remote");
    server_cache->gateway_read_at = now;
}

enum namespace_fact
server_cache_namespace(const struct server_cache *server_cache, const char *consul_ns)
{
    const enum namespace_fact *fact = dict_get(&server_cache->namespaces, consul_ns);
    return fact ? *fact : str_eq(consul_ns, "default") ? NAMESPACE_EXISTS : NAMESPACE_UNREAD;
}

void
server_cache_set_namespace(struct server_cache *server_cache, const char *consul_ns,
                           enum namespace_fact fact)
{
    enum namespace_fact *value = xmalloc(sizeof *value);
    *value = fact;
    free(dict_put(&server_cache->namespaces, consul_ns, value));
}
