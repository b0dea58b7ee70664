/* Consul wakes every query on config entries when any entry changes, and each answer is the whole
 * list.  So the longer a list is, the longer we rest before asking again; our own writes do not
 * wait for it, and read the one entry that they are about if they must. */
#include "agent/consul/entry-watch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/util/backoff.h"
#include "k8s/util/text.h"

#define WAIT_SECONDS 120
#define WAIT_TIMEOUT SECONDS(WAIT_SECONDS + WAIT_SECONDS / 16 + 10) /* Consul adds up to 1/16. */
#define LIST_TIMEOUT SECONDS(30)
#define MAX_LIST_BYTES ((size_t) 128 << 20)

#define BYTES_PER_MS_OF_REST 500
#define SHORTEST_REST 10
#define LONGEST_REST SECONDS(3)

struct entry_query {
    struct entry_watch *watch;
    enum entry_kind kind;
    struct calls calls;
    struct timer timer;
    struct backoff backoff;
    uint64_t index, stamp;
    bool listed;
    char *error;
};

struct entry_watch {
    struct entry_watch_spec spec;
    struct entry_cache *cache;
    struct entry_query queries[N_ENTRY_KINDS];
    struct timer confirm;
    struct hook on_consul;
    struct rng rng;
};

static bool
is_needed(const struct entry_watch *watch)
{
    return consul_supports(consul_client_version(watch->spec.consul), CONSUL_ROUTES);
}

void
entry_watch_send(const struct entry_watch *watch, struct calls *calls,
                 struct consul_request request, consul_done_fn *done, void *aux)
{
    const struct sync_options *sync = &watch->spec.settings->sync;
    request.ns = sync->namespaces ? str_or(request.ns, sync->destination_namespace) : NULL;
    consul_send(watch->spec.consul, calls, &request, done, aux);
}

static void
fail(struct entry_query *query, const char *cause, int64_t retry_after)
{
    struct entry_watch *watch = query->watch;
    xreplace(&query->error, xasprintf("cannot list %s: %s", entry_kind_name(query->kind), cause));
    query->index = 0;
    int64_t delay = backoff_next(&query->backoff, &watch->rng, 200, SECONDS(5));
    timer_set(&query->timer, MAX(delay, retry_after));
    watch->spec.changed(watch->spec.aux);
}

static void
on_list(void *aux, const struct http_reply *reply, const char *error)
{
    struct entry_query *query = aux;
    struct entry_watch *watch = query->watch;
    struct entry_cache_changes before = entry_cache_changes(watch->cache);
    enum entry_cache_listing listing =
        error ? ENTRY_CACHE_MALFORMED
              : entry_cache_take_list(watch->cache, query->kind, query->stamp, reply->body,
                                      reply->length);
    if (listing == ENTRY_CACHE_MALFORMED) {
        fail(query, str_or(error, "the reply is not a list of such entries"), reply->retry_after);
        return;
    }

    struct entry_cache_changes after = entry_cache_changes(watch->cache);
    bool is_news = !query->listed || query->error || after.ours != before.ours ||
                   after.foreign != before.foreign;
    query->listed = true;
    xreplace(&query->error, NULL);
    backoff_reset(&query->backoff);

    query->index = listing == ENTRY_CACHE_OVERTAKEN ? 0 : MAX(reply->index, 1);
    int64_t rest = SHORTEST_REST + (int64_t) (reply->length / BYTES_PER_MS_OF_REST);
    timer_set(&query->timer, reply->index ? MIN(rest, LONGEST_REST) : LONGEST_REST);
    if (is_news) {
        watch->spec.changed(watch->spec.aux);
    }
}

static void
ask(void *aux)
{
    struct entry_query *query = aux;
    AUTO_TEXT struct text path = {0};
    text_format(&path, "/v1/config/%s", entry_kind_name(query->kind));
    if (query->index) {
        text_format(&path, "?index=%" PRIu64 "&wait=%ds", query->index, WAIT_SECONDS);
    }
    query->stamp = entry_cache_stamp(query->watch->cache);

    /* The one proxy-defaults entry is in Consul's default namespace, and holds for them all. */
    struct consul_request request = {.path = path.data,
                                     .ns = query->kind == ENTRY_PROXY_DEFAULTS ? "default" : NULL,
                                     .timeout = query->index ? WAIT_TIMEOUT : LIST_TIMEOUT,
                                     .max_body = MAX_LIST_BYTES,
                                     .blocking = true};
    entry_watch_send(query->watch, &query->calls, request, on_list, query);
}

static void
stop(struct entry_query *query)
{
    calls_cancel(&query->calls);
    timer_stop(&query->timer);
    query->index = 0;
}

/* Trusts nothing that Consul has said so far. */
static void
restart(struct entry_watch *watch)
{
    for (struct entry_query *query = watch->queries; query < watch->queries + N_ENTRY_KINDS;
         query++) {
        stop(query);
        xreplace(&query->error, NULL);
        query->listed = false;
        if (consul_client_ready(watch->spec.consul) && is_needed(watch)) {
            timer_set(&query->timer, 0);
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
        if (query->index && !entry_cache_is_confirmed(watch->cache, query->kind)) {
            stop(query);
            timer_set(&query->timer, 0);
        }
    }
}

struct entry_watch *
entry_watch_create(const struct entry_watch_spec *spec)
{
    struct entry_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct entry_watch){
        .spec = *spec, .cache = entry_cache_create(&spec->owner), .rng = clock_rng()};
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        watch->queries[kind] = (struct entry_query){.watch = watch, .kind = kind};
        timer_init(&watch->queries[kind].timer, spec->loop, ask, &watch->queries[kind]);
    }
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
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        stop(&watch->queries[kind]);
        free(watch->queries[kind].error);
    }
    hook_remove(&watch->on_consul);
    timer_stop(&watch->confirm);
    entry_cache_destroy(watch->cache);
    free(watch);
}

struct entry_cache *
entry_watch_cache(const struct entry_watch *watch)
{
    return watch->cache;
}

enum freshness
entry_watch_freshness(const struct entry_watch *watch)
{
    for (int kind = 0; is_needed(watch) && kind < N_ENTRY_KINDS; kind++) {
        if (!watch->queries[kind].listed) {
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
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        if (watch->queries[kind].error) {
            return watch->queries[kind].error;
        }
    }
    return NULL;
}
