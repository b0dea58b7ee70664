#include "consul/routes/protocols.h"

#include <stdlib.h>

#include "k8s/util/text.h"

struct protocols {
    const struct entry_cache *cache;
    struct dict chosen; /* struct service_protocol, by the key of the service's defaults. */
};

struct protocols *
protocols_create(const struct entry_cache *cache)
{
    struct protocols *protocols = xmalloc(sizeof *protocols);
    *protocols = (struct protocols){.cache = cache};
    return protocols;
}

void
protocols_destroy(struct protocols *protocols)
{
    if (protocols) {
        dict_clear(&protocols->chosen, free);
        free(protocols);
    }
}

/* Ours may have been edited by hand, to one that we would never give. */
static const char *
find_in_use(const struct entry_cache *cache, const char *key)
{
    const struct config_entry *ours =
        entry_cache_is_needed(cache, key) ? entry_cache_get(cache, key) : NULL;
    return ours && (str_starts(ours->protocol, "http") || str_eq(ours->protocol, "grpc"))
               ? ours->protocol
               : NULL;
}

struct service_protocol
protocols_choose(struct protocols *protocols, const char *service, const char *wish)
{
    AUTO_FREE char *key = entry_key(ENTRY_DEFAULTS, service);
    struct service_protocol *chosen = dict_get(&protocols->chosen, key);
    if (!chosen) {
        const char *given = entry_cache_protocol(protocols->cache, service);
        chosen = xmalloc(sizeof *chosen);
        chosen->is_ours = !given;
        chosen->name =
            given ? given : str_or(find_in_use(protocols->cache, key), str_or(wish, "http"));
        dict_put(&protocols->chosen, key, chosen);
    }
    return *chosen;
}

const char *
protocol_of_port(const struct service_port *port)
{
    const char *wanted = port ? port->app_protocol : NULL;
    return str_eq(wanted, "kubernetes.io/h2c") || str_eq(wanted, "http2") ? "http2"
           : str_eq(wanted, "grpc")                                       ? "grpc"
                                                                          : NULL;
}
