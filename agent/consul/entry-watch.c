/* Consul wakes every query on config entries when any entry changes, and each answer is the whole
 * list.  So the queries are paced; our own writes do not wait for them, and read the one entry that
 * they are about if they must. */
#include "agent/consul/entry-watch.h"

#include <stdlib.h>
#include <string.h>

#include "agent/consul/blocking.h"
#include "agent/runtime/timer.h"
#include "k8s/util/text.h"

#define MAX_LIST_BYTES ((size_t) 128 << 20)

struct entry_query {
    struct entry_watch *watch;
    enum entry_kind kind;
    struct entry_cache *cache;
    struct blocking_query *query; /* NULL while Consul is not ready, or too old. */
    uint64_t stamp;
    bool listed, is_news;
    char *error;
};

struct entry_watch {
    struct entry_watch_spec spec;
    struct entry_cache *cache, *replica;
    struct entry_query queries[2 * N_ENTRY_KINDS]; /* The primary's, then the replica's. */
    size_t n_queries;                              /* In use. */
    struct timer confirm;
    struct hook on_consul;
};

static bool
is_needed(const struct entry_watch *watch)
{
    return consul_supports(consul_client_version(watch->spec.consul), CONSUL_ROUTES);
}

/* The one proxy-defaults entry is in Consul's default namespace, and holds for them all. */
static const char *
namespace_of(const struct entry_watch *watch, bool is_global)
{
    const struct sync_options *sync = &watch->spec.settings->sync;
    return !sync->namespaces ? NULL : is_global ? "default" : sync->destination_namespace;
}

void
entry_watch_send(const struct entry_watch *watch, struct calls *calls,
                 struct consul_request request, consul_done_fn *done, void *aux)
{
    AUTO_FREE char *path = consul_client_at_primary(watch->spec.consul, request.path);
    request.path = path;
    request.ns = namespace_of(watch, false);
    consul_send(watch->spec.consul, calls, &request, done, aux);
}

static void
on_asking(void *aux)
{
    struct entry_query *query = aux;
    query->stamp = entry_cache_stamp(query->cache);
}

static const char *
take_list(void *aux, const char *body, size_t length, bool changed)
{
    struct entry_query *query = aux;
    struct entry_cache *cache = query->cache;
    if (!changed && entry_cache_is_confirmed(cache, query->kind)) {
        return NULL;
    }
    struct entry_cache_changes before = entry_cache_changes(cache);
    enum entry_cache_listing listing =
        entry_cache_take_list(cache, query->kind, query->stamp, body, length);
    if (listing == ENTRY_CACHE_MALFORMED) {
        return "the reply is not a list of such entries";
    } else if (listing == ENTRY_CACHE_OVERTAKEN) {
        blocking_query_refresh(query->query);
    }
    struct entry_cache_changes after = entry_cache_changes(cache);
    query->is_news = !query->listed || after.ours != before.ours || after.foreign != before.foreign;
    query->listed = true;
    return NULL;
}

static void
on_state(void *aux)
{
    struct entry_query *query = aux;
    const char *cause = blocking_query_error(query->query);
    bool is_news = query->is_news || cause || query->error;
    query->is_news = false;
    xreplace(&query->error,
             cause ? xasprintf("cannot list %s: %s", entry_kind_name(query->kind), cause) : NULL);
    if (is_news) {
        query->watch->spec.changed(query->watch->spec.aux);
    }
}

static void
stop(struct entry_query *query)
{
    blocking_query_destroy(STEAL(query->query));
    xreplace(&query->error, NULL);
    query->listed = false;
}

/* Trusts nothing that Consul has said so far. */
static void
restart(struct entry_watch *watch)
{
    for (size_t i = 0; i < watch->n_queries; i++) {
        stop(&watch->queries[i]);
    }
    watch->n_queries =
        consul_client_primary(watch->spec.consul) ? 2 * N_ENTRY_KINDS : N_ENTRY_KINDS;
    for (size_t i = 0; i < watch->n_queries; i++) {
        enum entry_kind kind = (enum entry_kind)(i % N_ENTRY_KINDS);
        bool is_replica = i >= N_ENTRY_KINDS;
        struct entry_query *query = &watch->queries[i];
        *query = (struct entry_query){
            .watch = watch, .kind = kind, .cache = is_replica ? watch->replica : watch->cache};
        AUTO_FREE char *list = xasprintf("/v1/config/%s", entry_kind_name(kind));
        AUTO_FREE char *path = consul_client_at_primary(watch->spec.consul, list);
        struct blocking_spec spec = {.path = is_replica ? list : path,
                                     .ns = namespace_of(watch, kind == ENTRY_PROXY_DEFAULTS),
                                     .max_body = MAX_LIST_BYTES,
                                     .asking = on_asking,
                                     .take = take_list,
                                     .state_changed = on_state,
                                     .aux = query};
        if (consul_client_ready(watch->spec.consul) && is_needed(watch)) {
            query->query = blocking_query_create(watch->spec.loop, watch->spec.consul, &spec);
        }
    }
}

static void
on_consul(void *aux, const void *event UNUSED)
{
    struct entry_watch *watch = aux;
    restart(watch);
    watch->spec.changed(watch->spec.aux);
}

/* The reply to a write can arrive after a list that already shows a later change to that entry,
 * and no query would then wake to put it right. */
static void
confirm(void *aux)
{
    struct entry_watch *watch = aux;
    timer_set(&watch->confirm, watch->spec.settings->consul.resync);
    for (struct entry_query *query = watch->queries; query < watch->queries + N_ENTRY_KINDS;
         query++) {
        if (query->query && !entry_cache_is_confirmed(watch->cache, query->kind)) {
            blocking_query_refresh(query->query);
        }
    }
}

struct entry_watch *
entry_watch_create(const struct entry_watch_spec *spec)
{
    struct entry_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct entry_watch){.spec = *spec,
                                  .cache = entry_cache_create(&spec->owner),
                                  .replica = entry_cache_create(&spec->owner)};
    timer_init(&watch->confirm, spec->loop, confirm, watch);
    timer_set(&watch->confirm, spec->settings->consul.resync);
    hook_add(&watch->on_consul, consul_client_hooks(spec->consul), on_consul, watch);
    restart(watch);
    return watch;
}

void
entry_watch_destroy(struct entry_watch *watch)
{
    if (!watch) {
        return;
    }
    for (size_t i = 0; i < watch->n_queries; i++) {
        stop(&watch->queries[i]);
    }
    hook_remove(&watch->on_consul);
    timer_stop(&watch->confirm);
    entry_cache_destroy(watch->cache);
    entry_cache_destroy(watch->replica);
    free(watch);
}

struct entry_cache *
entry_watch_cache(const struct entry_watch *watch)
{
    return watch->cache;
}

const struct entry_cache *
entry_watch_replica(const struct entry_watch *watch)
{
    return watch->n_queries > N_ENTRY_KINDS ? watch->replica : NULL;
}

enum freshness
entry_watch_freshness(const struct entry_watch *watch)
{
    for (size_t i = 0; is_needed(watch) && i < watch->n_queries; i++) {
        if (!watch->queries[i].listed) {
            return FRESHNESS_UNKNOWN;
        }
    }
    return !consul_client_ready(watch->spec.consul) ? FRESHNESS_UNKNOWN
           : entry_watch_error(watch)               ? FRESHNESS_STALE
                                                    : FRESHNESS_CURRENT;
}

const char *
entry_watch_error(const struct entry_watch *watch)
{
    for (size_t i = 0; i < watch->n_queries; i++) {
        if (watch->queries[i].error) {
            return watch->queries[i].error;
        }
    }
    return NULL;
}
