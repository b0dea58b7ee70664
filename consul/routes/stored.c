#include "consul/routes/stored.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "consul/routes/inputs.h"
#include "consul/routes/pod-filter.h"
#include "k8s/util/text.h"

/* A mark is "namespace/~service=name".  No name has a tilde, and it sorts after the namespace's
 * other uses, which matter more where not all fit. */
#define MARK "/~"

struct stored {
    const struct entry_cache *cache;
    bool is_read;
    struct dict backends; /* struct stored_backend, by the Service's key. */
    struct stored_backend unmarked;
};

struct stored *
stored_create(const struct entry_cache *cache)
{
    struct stored *stored = xmalloc(sizeof *stored);
    *stored = (struct stored){.cache = cache, .is_read = !cache};
    return stored;
}

static void
backend_clear(struct stored_backend *backend)
{
    for (size_t i = 0; i < backend->count; i++) {
        free(backend->targets[i].name);
    }
    free(backend->targets);
    *backend = (struct stored_backend){.hash = 1};
}

static void
backend_destroy(void *backend)
{
    backend_clear(backend);
    free(backend);
}

void
stored_destroy(struct stored *stored)
{
    if (stored) {
        dict_clear(&stored->backends, backend_destroy);
        backend_clear(&stored->unmarked);
        free(stored);
    }
}

/* The first word on a name stands. */
static void
add_target(const struct stored *stored, struct stored_backend *backend, const char *name,
           const char *filter)
{
    for (size_t i = 0; i < backend->count; i++) {
        if (strcasecmp(backend->targets[i].name, name) == 0) {
            return;
        }
    }
    const struct config_entry *resolver = entry_cache_find(stored->cache, ENTRY_RESOLVER, name);
    bool may_narrow = !resolver || resolver->ours;
    backend->targets = xgrow(backend->targets, backend->count, sizeof *backend->targets);
    backend->targets[backend->count++] = (struct stored_target){xstrdup(name), filter, may_narrow};
    backend->hash += hash_string(hash_string(HASH_BASIS + may_narrow, name), str_or(filter, ""))
                     << 1;
}

static struct stored_backend *
ensure_backend(struct stored *stored, const char *ns, const char *service)
{
    AUTO_FREE char *key = object_key(ns, service);
    struct stored_backend *backend = dict_get(&stored->backends, key);
    if (!backend) {
        backend = xmalloc(sizeof *backend);
        *backend = (struct stored_backend){.hash = 1};
        dict_put(&stored->backends, key, backend);
    }
    return backend;
}

static void
read_mark(struct stored *stored, const char *use)
{
    const char *mark = strstr(use, MARK);
    const char *equals = mark ? strchr(mark, '=') : NULL;
    if (equals && equals[1]) {
        const char *start = mark + strlen(MARK);
        AUTO_FREE char *ns = xmemdup0(use, (size_t) (mark - use));
        AUTO_FREE char *service = xmemdup0(start, (size_t) (equals - start));
        add_target(stored, ensure_backend(stored, ns, service), equals + 1, NULL);
    }
}

/* Subsets come first: a resolver is written before the router that stops leading to its whole. */
static void
read_entries(struct stored *stored)
{
    DICT_FOR_EACH (item, entry_cache_entries(stored->cache, ENTRY_RESOLVER)) {
        const struct config_entry *resolver = item->value;
        for (size_t i = 0; i < resolver->subsets.count; i++) {
            const struct strpair *subset = &resolver->subsets.pairs[i];
            AUTO_FREE char *ns = pod_filter_namespace(subset->value);
            if (ns) {
                add_target(stored, ensure_backend(stored, ns, subset->key), resolver->name,
                           subset->value);
            }
        }
    }
    DICT_FOR_EACH (item, entry_cache_entries(stored->cache, ENTRY_ROUTER)) {
        const struct config_entry *router = item->value;
        for (size_t i = 0; i < router->uses.count; i++) {
            read_mark(stored, router->uses.items[i]);
        }
    }
    stored->is_read = true;
}

const struct stored_backend *
stored_find(struct stored *stored, const struct service *service, bool try_own)
{
    if (!stored->is_read) {
        read_entries(stored);
    }
    const struct stored_backend *marked = dict_get(&stored->backends, service->meta.key);
    if (marked) {
        return marked;
    }
    backend_clear(&stored->unmarked);
    AUTO_FREE char *key = try_own ? entry_key(ENTRY_DEFAULTS, service_consul_name(service)) : NULL;
    if (key && entry_cache_is_needed(stored->cache, key)) {
        add_target(stored, &stored->unmarked, service_consul_name(service), NULL);
    }
    return &stored->unmarked;
}

void
stored_mark(const struct service *service, const char *name, struct strlist *uses)
{
    if (strcasecmp(name, service_consul_name(service)) != 0) {
        strlist_take(uses,
                     xasprintf("%s" MARK "%s=%s", service->meta.ns, service->meta.name, name));
    }
}
