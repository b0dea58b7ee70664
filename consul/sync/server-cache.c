#include "consul/sync/server-cache.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/objects/view.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define NAME_FRESH_FOR SECONDS(2)

struct server_cache {
    struct dict names;      /* "namespace/name" in Consul -> struct cached_name */
    struct dict namespaces; /* Consul namespace -> enum namespace_state */
    struct cached_gateway gateway;
};

struct server_cache *
server_cache_create(void)
{
    return xcalloc(1, sizeof(struct server_cache));
}

static void
cached_name_destroy(void *value)
{
    struct cached_name *cached = value;
    if (cached) {
        name_use_clear(&cached->use);
        free(cached);
    }
}

void
server_cache_expire(struct server_cache *server_cache, int64_t cutoff)
{
    DICT_FOR_EACH (entry, &server_cache->names) {
        if (((const struct cached_name *) entry->value)->read_at < cutoff) {
            cached_name_destroy(dict_remove(&server_cache->names, entry->key));
        }
    }
    dict_clear(&server_cache->namespaces, free);
}

void
server_cache_destroy(struct server_cache *server_cache)
{
    server_cache_expire(server_cache, NEVER);
    free(server_cache);
}

static char *
name_key(const char *consul_ns, const char *name)
{
    return str_lower(object_key(consul_ns, name));
}

const struct cached_name *
server_cache_name(const struct server_cache *server_cache, const char *consul_ns, const char *name)
{
    AUTO_FREE char *key = name_key(consul_ns, name);
    return dict_get(&server_cache->names, key);
}

bool
server_cache_name_is_fresh(const struct cached_name *cached, int64_t now)
{
    return cached && now - cached->read_at < NAME_FRESH_FOR;
}

void
server_cache_take_name(struct server_cache *server_cache, const char *consul_ns, const char *name,
                       struct name_use *use, int64_t now)
{
    struct cached_name *cached = xmalloc(sizeof *cached);
    *cached = (struct cached_name){*use, now};
    *use = (struct name_use){0};

    /* A fresh answer may count a use of ours that has not yet reached the catalog. */
    const struct cached_name *old = server_cache_name(server_cache, consul_ns, name);
    for (size_t i = 0; server_cache_name_is_fresh(old, now) && i < old->use.namespaces.count; i++) {
        strlist_add_new(&cached->use.namespaces, old->use.namespaces.items[i]);
    }
    AUTO_FREE char *key = name_key(consul_ns, name);
    cached_name_destroy(dict_put(&server_cache->names, key, cached));
}

void
server_cache_note_use(struct server_cache *server_cache, const char *consul_ns, const char *name,
                      const char *ns)
{
    AUTO_FREE char *key = name_key(consul_ns, name);
    struct cached_name *cached = dict_get(&server_cache->names, key);
    if (cached) {
        strlist_add_new(&cached->use.namespaces, ns);
    }
}

struct cached_gateway
server_cache_gateway(const struct server_cache *server_cache)
{
    return server_cache->gateway;
}

void
server_cache_take_proxy_defaults(struct server_cache *server_cache, const char *reply, int64_t now)
{
    AUTO_JSON json_object *entries = reply ? js_parse(reply, strlen(reply), NULL) : NULL;
    const char *mode = js_string(js_find(entries, "Name", "global"), "MeshGateway.Mode");
    server_cache->gateway.missing =
        js_array(entries, "") && !str_eq(mode, "local") && !str_eq(mode, "remote");
    server_cache->gateway.read_at = now;
}

enum namespace_state
server_cache_namespace(const struct server_cache *server_cache, const char *consul_ns)
{
    const enum namespace_state *cached = dict_get(&server_cache->namespaces, consul_ns);
    return cached ? *cached : str_eq(consul_ns, "default") ? NAMESPACE_EXISTS : NAMESPACE_UNREAD;
}

void
server_cache_set_namespace(struct server_cache *server_cache, const char *consul_ns,
                           enum namespace_state state)
{
    enum namespace_state *value = xmalloc(sizeof *value);
    *value = state;
    free(dict_put(&server_cache->namespaces, consul_ns, value));
}
