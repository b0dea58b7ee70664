/* What Consul's servers have said lately, where a registration depends on it. */
#pragma once

#include <stdint.h>

#include "consul/names/name-use.h"

struct server_cache *server_cache_create(void);
void server_cache_destroy(struct server_cache *);

/* Forgets what was read before 'cutoff', and all about namespaces. */
void server_cache_expire(struct server_cache *, int64_t cutoff);

/* Names.  'consul_ns' may be NULL. */

struct cached_name {
    struct name_use use;
    int64_t read_at;
};

/* NULL if it has not been read. */
const struct cached_name *server_cache_name(const struct server_cache *, const char *consul_ns,
                                            const char *name);

/* True if it is recent enough to register on. */
bool server_cache_name_is_fresh(const struct cached_name *, int64_t now);

/* Takes 'use' over, and leaves it empty. */
void server_cache_take_name(struct server_cache *, const char *consul_ns, const char *name,
                            struct name_use *use, int64_t now);

/* Counts a use by the Kubernetes namespace 'ns' that the catalog has yet to show. */
void server_cache_note_use(struct server_cache *, const char *consul_ns, const char *name,
                           const char *ns);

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
