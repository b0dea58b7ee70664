/* What Consul's servers have said lately, where a registration depends on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct server_cache *server_cache_create(void);
void server_cache_destroy(struct server_cache *);

/* Forgets all about namespaces. */
void server_cache_expire(struct server_cache *);

/* The mesh gateway mode. */

struct cached_gateway {
    int64_t read_at; /* 0 if never. */
    bool missing;    /* proxy-defaults is known to set none. */
};

struct cached_gateway server_cache_gateway(const struct server_cache *);

/* Takes the reply of /v1/config/proxy-defaults, or NULL if it could not be read. */
void server_cache_take_proxy_defaults(struct server_cache *, const char *reply, int64_t now);

/* Consul's namespaces. */

enum namespace_state {
    NAMESPACE_UNREAD,
    NAMESPACE_MISSING,
    NAMESPACE_EXISTS
};

enum namespace_state server_cache_namespace(const struct server_cache *, const char *consul_ns);
void server_cache_set_namespace(struct server_cache *, const char *consul_ns, enum namespace_state);
