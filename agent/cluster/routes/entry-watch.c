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
is_needed(const struct term *term)
{
    return consul_supports(consul_client_version(term->agent->consul), CONSUL_ROUTES);
}

static void
fail(struct feed *feed, const char *cause, int64_t retry_after)
{
    struct term *term = feed->term;
    feed->failing_since = feed->error ? feed->failing_since : clock_now();
    xreplace(&feed->error, xasprintf("cannot list %s: %s", entry_kind_name(feed->kind), cause));
    feed->index = 0;
    int64_t delay = backoff_next(&feed->backoff, &term->rng, 200, SECONDS(5));
    timer_set(&feed->timer, MAX(delay, retry_after));
    term->changed(term->aux);
}

static void
on_list(void *aux, const struct http_reply *reply, const char *error)
{
    struct feed *feed = aux;
    struct term *term = feed->term;
    struct mirror_changes before = mirror_changes(term->mirror);
    enum mirror_listing listing =
        error ? MIRROR_MALFORMED
              : mirror_take_list(term->mirror, feed->kind, feed->stamp, reply->body, reply->length);
    if (listing == MIRROR_MALFORMED) {
        fail(feed, str_or(error, "the reply is not a list of such entries"), reply->retry_after);
        return;
    }

    struct mirror_changes after = mirror_changes(term->mirror);
    if (!feed->listed || feed->error || after.ours != before.ours ||
        after.foreign != before.foreign) {
        review_within(term, 0, !feed->listed);
    }
    feed->listed = true;
    xreplace(&feed->error, NULL);
    backoff_reset(&feed->backoff);

    feed->index = listing == MIRROR_OVERTAKEN ? 0 : MAX(reply->index, 1);
    int64_t rest = SHORTEST_REST + (int64_t) (reply->length / BYTES_PER_MS_OF_REST);
    timer_set(&feed->timer, reply->index ? MIN(rest, LONGEST_REST) : LONGEST_REST);
}

static void
ask(void *aux)
{
    struct feed *feed = aux;
    struct term *term = feed->term;
    AUTO_TEXT struct text path = {0};
    text_format(&path, "/v1/config/%s", entry_kind_name(feed->kind));
    if (feed->index) {
        text_format(&path, "?index=%" PRIu64 "&wait=%ds", feed->index, WAIT_SECONDS);
    }
    feed->stamp = mirror_stamp(term->mirror);

    /* The one proxy-defaults entry is in Consul's default namespace, and holds for them all. */
    term_send(term, &feed->calls,
              (struct consul_request){.path = path.data,
                                      .ns = feed->kind == ENTRY_PROXY_DEFAULTS ? "default" : NULL,
                                      .timeout = feed->index ? WAIT_TIMEOUT : LIST_TIMEOUT,
                                      .max_body = MAX_LIST_BYTES,
                                      .blocking = true},
              on_list, feed);
}

void
feeds_init(struct term *term)
{
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        struct feed *feed = &term->feeds[kind];
        *feed = (struct feed){.term = term, .kind = kind};
        timer_init(&feed->timer, term->agent->loop, ask, feed);
    }
}

static void
stop(struct feed *feed)
{
    calls_cancel(&feed->calls);
    timer_stop(&feed->timer);
    feed->index = 0;
}

void
feeds_clear(struct term *term)
{
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        stop(&term->feeds[kind]);
        xreplace(&term->feeds[kind].error, NULL);
        term->feeds[kind].listed = false;
    }
}

void
feeds_restart(struct term *term)
{
    feeds_clear(term);
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        if (consul_client_ready(term->agent->consul) && is_needed(term)) {
            timer_set(&term->feeds[kind].timer, 0);
        }
    }
}

/* The reply to a write can arrive after a list that already shows a later change to that entry,
 * and no query would then wake to put it right. */
void
feeds_confirm(struct term *term)
{
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        struct feed *feed = &term->feeds[kind];
        if (feed->listed && feed->index && !mirror_is_confirmed(term->mirror, kind)) {
            stop(feed);
            timer_set(&feed->timer, 0);
        }
    }
}

bool
feeds_are_listed(const struct term *term)
{
    for (int kind = 0; is_needed(term) && kind < N_ENTRY_KINDS; kind++) {
        if (!term->feeds[kind].listed) {
            return false;
        }
    }
    return consul_client_ready(term->agent->consul);
}

int64_t
feeds_outage(const struct term *term)
{
    int64_t now = clock_now(), longest = 0;
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        if (term->feeds[kind].error) {
            longest = MAX(longest, now - term->feeds[kind].failing_since);
        }
    }
    return longest;
}
