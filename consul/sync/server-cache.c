#include "consul/sync/server-cache.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/dict.h"
#include "k8s/util/text.h"

struct server_cache {
    struct dict namespaces; /* Consul namespace -> enum namespace_state */
    struct cached_gateway gateway;
};

struct server_cache *
server_cache_create(void)
{
    return xcalloc(1, sizeof(struct server_cache));
}

void
server_cache_expire(struct server_cache *server_cache)
{
    dict_clear(&server_cache->namespaces, free);
}

void
server_cache_destroy(struct server_cache *server_cache)
{
    server_cache_expire(server_cache);
    free(server_cache);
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
