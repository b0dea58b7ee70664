/* Consul wakes every query on config entries when any entry changes, and each answer is the whole
 * list.  So the longer a list is, the longer we rest before asking again; our own writes do not
 * wait for it, and read the one entry that they are about if they must. */
#include <inttypes.h>
#include <stdlib.h>

#include "agent/cluster/routes/leader.h"
#include "agent/runtime/clock.h"
#include "k8s/util/text.h"

#define WAIT_SECONDS 120
#define WAIT_TIMEOUT SECONDS(WAIT_SECONDS + WAIT_SECONDS / 16 + 10) /* Consul adds up to 1/16. */
#define LIST_TIMEOUT SECONDS(30)
#define MAX_LIST_BYTES ((size_t) 128 << 20)

#define BYTES_PER_MS_OF_REST 500
#define SHORTEST_REST 10
#define LONGEST_REST SECONDS(3)

static bool
is_needed(const struct routes_leader *leader)
{
    return consul_supports(consul_client_version(leader->context->consul), CONSUL_ROUTES);
}

static void
fail(struct entry_watch *watch, const char *cause, int64_t retry_after)
{
    struct routes_leader *leader = watch->leader;
    watch->failing_since = watch->error ? watch->failing_since : clock_now();
    xreplace(&watch->error, xasprintf("cannot list %s: %s", entry_kind_name(watch->kind), cause));
    watch->index = 0;
    int64_t delay = backoff_next(&watch->backoff, &leader->rng, 200, SECONDS(5));
    timer_set(&watch->timer, MAX(delay, retry_after));
    leader->changed(leader->aux);
}

static void
on_list(void *aux, const struct http_reply *reply, const char *error)
{
    struct entry_watch *watch = aux;
    struct routes_leader *leader = watch->leader;
    struct entry_cache_changes before = entry_cache_changes(leader->entry_cache);
    enum entry_cache_listing listing =
        error ? ENTRY_CACHE_MALFORMED
              : entry_cache_take_list(leader->entry_cache, watch->kind, watch->stamp, reply->body,
                                      reply->length);
    if (listing == ENTRY_CACHE_MALFORMED) {
        fail(watch, str_or(error, "the reply is not a list of such entries"), reply->retry_after);
        return;
    }

    struct entry_cache_changes after = entry_cache_changes(leader->entry_cache);
    if (!watch->listed || watch->error || after.ours != before.ours ||
        after.foreign != before.foreign) {
        routes_reconcile_within(leader, 0, !watch->listed);
    }
    watch->listed = true;
    xreplace(&watch->error, NULL);
    backoff_reset(&watch->backoff);

    watch->index = listing == ENTRY_CACHE_OVERTAKEN ? 0 : MAX(reply->index, 1);
    int64_t rest = SHORTEST_REST + (int64_t) (reply->length / BYTES_PER_MS_OF_REST);
    timer_set(&watch->timer, reply->index ? MIN(rest, LONGEST_REST) : LONGEST_REST);
}

static void
ask(void *aux)
{
    struct entry_watch *watch = aux;
    struct routes_leader *leader = watch->leader;
    AUTO_TEXT struct text path = {0};
    text_format(&path, "/v1/config/%s", entry_kind_name(watch->kind));
    if (watch->index) {
        text_format(&path, "?index=%" PRIu64 "&wait=%ds", watch->index, WAIT_SECONDS);
    }
    watch->stamp = entry_cache_stamp(leader->entry_cache);

    /* The one proxy-defaults entry is in Consul's default namespace, and holds for them all. */
    routes_leader_send(
        leader, &watch->calls,
        (struct consul_request){.path = path.data,
                                .ns = watch->kind == ENTRY_PROXY_DEFAULTS ? "default" : NULL,
                                .timeout = watch->index ? WAIT_TIMEOUT : LIST_TIMEOUT,
                                .max_body = MAX_LIST_BYTES,
                                .blocking = true},
        on_list, watch);
}

void
entry_watches_init(struct routes_leader *leader)
{
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        struct entry_watch *watch = &leader->entry_watches[kind];
        *watch = (struct entry_watch){.leader = leader, .kind = kind};
        timer_init(&watch->timer, leader->context->loop, ask, watch);
    }
}

static void
stop(struct entry_watch *watch)
{
    calls_cancel(&watch->calls);
    timer_stop(&watch->timer);
    watch->index = 0;
}

void
entry_watches_clear(struct routes_leader *leader)
{
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        stop(&leader->entry_watches[kind]);
        xreplace(&leader->entry_watches[kind].error, NULL);
        leader->entry_watches[kind].listed = false;
    }
}

void
entry_watches_restart(struct routes_leader *leader)
{
    entry_watches_clear(leader);
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        if (consul_client_ready(leader->context->consul) && is_needed(leader)) {
            timer_set(&leader->entry_watches[kind].timer, 0);
        }
    }
}

/* The reply to a write can arrive after a list that already shows a later change to that entry,
 * and no query would then wake to put it right. */
void
entry_watches_confirm(struct routes_leader *leader)
{
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        struct entry_watch *watch = &leader->entry_watches[kind];
        if (watch->listed && watch->index && !entry_cache_is_confirmed(leader->entry_cache, kind)) {
            stop(watch);
            timer_set(&watch->timer, 0);
        }
    }
}

bool
entry_watches_are_listed(const struct routes_leader *leader)
{
    for (int kind = 0; is_needed(leader) && kind < N_ENTRY_KINDS; kind++) {
        if (!leader->entry_watches[kind].listed) {
            return false;
        }
    }
    return consul_client_ready(leader->context->consul);
}

int64_t
entry_watches_outage(const struct routes_leader *leader)
{
    int64_t now = clock_now(), longest = 0;
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        if (leader->entry_watches[kind].error) {
            longest = MAX(longest, now - leader->entry_watches[kind].failing_since);
        }
    }
    return longest;
}
