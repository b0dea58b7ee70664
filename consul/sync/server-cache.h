/* What Consul's servers have said lately, where a registration depends on it. */
#pragma once

#include "consul/names/names.h"
#include "k8s/util/dict.h"

struct name_fact {
    struct name_use use;
    int64_t read_at;
};

enum namespace_fact {
    NAMESPACE_UNREAD,
    NAMESPACE_MISSING,
    NAMESPACE_EXISTS
};

/* All zeroes knows nothing. */
struct server_cache {
    struct dict names;      /* "namespace/name" in Consul -> struct name_fact */
    struct dict namespaces; /* Consul namespace -> enum namespace_fact */

    int64_t gateway_read_at; /* 0 if never. */
    bool gateway_missing;    /* proxy-defaults is known to set no mesh gateway mode. */
};

/* Forgets what was read before 'cutoff', and all about namespaces. */
void server_cache_expire(struct server_cache *, int64_t cutoff);
void server_cache_clear(struct server_cache *);

/* NULL if it has not been read.  'consul_ns' may be NULL. */
struct name_fact *server_cache_name(const struct server_cache *, const char *consul_ns,
                                    const char *name);

/* True if the fact is recent enough to register on. */
bool name_fact_is_fresh(const struct name_fact *, int64_t now);

/* Takes the reply of /v1/catalog/service/<name>.  Returns false if it is malformed. */
bool server_cache_take_catalog(struct server_cache *, const char *consul_ns, const char *name,
                               const char *reply, int64_t now);

/* Takes the reply of /v1/config/proxy-defaults, or NULL if it could not be read. */
void server_cache_take_proxy_defaults(struct server_cache *, const char *reply, int64_t now);

enum namespace_fact server_cache_namespace(const struct server_cache *, const char *consul_ns);
void server_cache_set_namespace(struct server_cache *, const char *consul_ns, enum namespace_fact);
