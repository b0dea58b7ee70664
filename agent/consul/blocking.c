#include "agent/consul/blocking.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "agent/consul/blocking-pace.h"
#include "agent/consul/blocking-wait.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/api/outcome.h"
#include "k8s/util/text.h"

#define WAIT_GRACE SECONDS(10)
#define READ_TIMEOUT SECONDS(30)
#define RETRY_FIRST 200
#define RETRY_MOST SECONDS(5)
#define POLL_INTERVAL SECONDS(3) /* If something on the way drops the index. */

struct blocking_query {
    struct consul_client *client;
    struct blocking_spec spec; /* Its strings are the two below. */
    char *path, *ns;

    struct calls calls;
    struct timer timer;
    struct blocking_pace pace;
    struct blocking_wait wait;
    int64_t resting_since; /* NEVER unless the timer is set for a rest. */
    int64_t held_since;    /* NEVER if the request is a plain read. */
    struct backoff backoff;
    struct rng rng;

    uint64_t index; /* To wait beyond; 0 reads at once. */
    uint64_t digest;
    bool answered;

    char *error;
    enum outcome outcome;
    int64_t failing_since;
    int64_t not_before; /* By the last Retry-After. */
};

static void
fail(struct blocking_query *query, enum outcome outcome, const char *error, int64_t retry_after)
{
    query->failing_since = query->error ? query->failing_since : clock_now();
    xreplace(&query->error, xstrdup(error));
    query->outcome = outcome;
    query->index = 0;
    query->not_before = clock_now() + retry_after;
    int64_t delay = backoff_next(&query->backoff, &query->rng, RETRY_FIRST, RETRY_MOST);
    timer_set(&query->timer, MAX(delay, retry_after));
}

static void
take(struct blocking_query *query, const struct http_reply *reply)
{
    uint64_t digest = hash_bytes(HASH_BASIS, reply->body, reply->length);
    bool changed = !query->answered || query->error || digest != query->digest;

    /* Also if it went backwards, as after a restore: the old one might never be passed. */
    query->index = reply->index;
    const char *flaw = query->spec.take(query->spec.aux, reply->body, reply->length, changed);
    if (flaw) {
        fail(query, OUTCOME_RETRY, flaw, 0);
        return;
    }

    query->answered = true;
    query->digest = digest;
    query->outcome = OUTCOME_OK;
    xreplace(&query->error, NULL);
    backoff_reset(&query->backoff);
    int64_t rest = blocking_pace_rest(&query->pace, reply->length, changed, clock_now());
    query->resting_since = reply->index ? clock_now() : NEVER;
    timer_set(&query->timer, reply->index ? MAX(rest, query->spec.least_rest) : POLL_INTERVAL);
}

static void
on_reply(void *aux, const struct http_reply *reply, const char *error)
{
    struct blocking_query *query = aux;
    int64_t now = clock_now();
    if (!error) {
        blocking_wait_answered(&query->wait, now);
        take(query, reply);
    } else if (blocking_wait_failed(&query->wait, reply->status,
                                    now - MIN(query->held_since, now)) &&
               !reply->timed_out) {
        /* It is no failure unless a plain read fails too. */
        query->index = 0;
        timer_set(&query->timer, 0);
        return;
    } else {
        fail(query, consul_outcome(reply->status, error), error, reply->retry_after);
    }
    if (query->spec.state_changed) {
        query->spec.state_changed(query->spec.aux);
    }
}

static char
separator(const struct text *path)
{
    return strchr(text_cstr(path), '?') ? '&' : '?';
}

static void
ask(void *aux)
{
    struct blocking_query *query = aux;
    query->resting_since = NEVER;
    if (query->spec.asking) {
        query->spec.asking(query->spec.aux);
    }

    AUTO_TEXT struct text path = {0};
    text_puts(&path, query->path);
    if (query->spec.stale) {
        text_format(&path, "%cstale", separator(&path));
    }
    int64_t wait = blocking_wait_next(&query->wait, clock_now());
    query->held_since = query->index ? clock_now() : NEVER;
    if (query->index) {
        text_format(&path, "%cindex=%" PRIu64 "&wait=%" PRId64 "s", separator(&path), query->index,
                    wait / 1000);
    }
    struct consul_request request = {
        .path = path.data,
        .ns = query->ns,
        .timeout = query->index ? wait + wait / 16 + WAIT_GRACE
                                : READ_TIMEOUT, /* Consul adds up to 1/16. */
        .max_body = query->spec.max_body,
        .blocking = true,
    };
    consul_send(query->client, &query->calls, &request, on_reply, query);
}

struct blocking_query *
blocking_query_create(struct ev_loop *loop, struct consul_client *client,
                      const struct blocking_spec *spec)
{
    struct blocking_query *query = xmalloc(sizeof *query);
    *query = (struct blocking_query){
        .client = client,
        .spec = *spec,
        .path = xstrdup(spec->path),
        .ns = xstrdup_or_null(spec->ns),
        .pace.least_cost = spec->least_cost,
        .resting_since = NEVER,
        .rng = clock_rng(),
    };
    query->spec.path = query->path;
    query->spec.ns = query->ns;
    timer_init(&query->timer, loop, ask, query);
    timer_set(&query->timer, 0);
    return query;
}

void
blocking_query_destroy(struct blocking_query *query)
{
    if (query) {
        calls_cancel(&query->calls);
        timer_stop(&query->timer);
        free(query->path);
        free(query->ns);
        free(query->error);
        free(query);
    }
}

void
blocking_query_refresh(struct blocking_query *query)
{
    /* A plain read that is out is left to end, or a slow one never would. */
    if (query->index && calls_busy(&query->calls)) {
        calls_cancel(&query->calls);
        timer_set(&query->timer, 0);
    }
    query->index = 0;
}

void
blocking_query_retry(struct blocking_query *query)
{
    if (query->error && timer_is_set(&query->timer)) {
        timer_within(&query->timer, MAX(query->not_before - clock_now(), 0));
    }
}

void
blocking_query_hurry(struct blocking_query *query)
{
    if (query->resting_since != NEVER) {
        timer_within(&query->timer, blocking_pace_hurry(&query->pace, clock_now()));
    }
}

int64_t
blocking_query_known_at(const struct blocking_query *query)
{
    return MIN(query->resting_since, clock_now());
}

bool
blocking_query_is_current(const struct blocking_query *query)
{
    return query && query->answered && !query->error;
}

const char *
blocking_query_error(const struct blocking_query *query)
{
    return query->error;
}

enum outcome
blocking_query_outcome(const struct blocking_query *query)
{
    return query->outcome;
}

int64_t
blocking_query_outage(const struct blocking_query *query)
{
    return query->error ? MAX(clock_now() - query->failing_since, 1) : 0;
}
