#include "agent/node/services/resync.h"

#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/timer.h"
#include "k8s/util/text.h"

#define MAX_LIST ((size_t) 128 << 20)
#define RETRY_FIRST 200
#define RETRY_MOST SECONDS(1)

/* Before a list that was asked for while one was under way. */
#define LIST_GAP 50

struct resync {
    const struct job_context *context;
    struct instance_table *table;
    void (*listed)(void *aux, bool differs);
    void *aux;

    struct timer timer;
    struct calls calls;
    struct rng rng;
    struct backoff backoff;
    char *checks; /* The first of the two replies. */
    bool again;
    bool current;
    char *error;
};

static void
request(struct resync *resync, const char *path, consul_done_fn *done)
{
    const struct job_context *context = resync->context;
    const char *ns = context->settings->sync.namespaces ? "*" : NULL;
    consul_send(context->consul, &resync->calls,
                &(struct consul_request){.path = path, .ns = ns, .max_body = MAX_LIST}, done,
                resync);
}

static void
fail(struct resync *resync, const struct http_reply *reply, const char *error)
{
    xreplace(&resync->checks, NULL);

    /* The client reports a Consul that does not answer. */
    if (reply->status) {
        xreplace(&resync->error, xasprintf("cannot list Consul's services: %s", error));
    }
    int64_t delay = backoff_next(&resync->backoff, &resync->rng, RETRY_FIRST, RETRY_MOST);
    timer_set(&resync->timer, MAX(reply->retry_after, delay));
    resync->listed(resync->aux, false);
}

static void
on_services(void *aux, const struct http_reply *reply, const char *error)
{
    struct resync *resync = aux;
    const struct settings *settings = resync->context->settings;
    enum instance_table_change change =
        error ? INSTANCE_TABLE_MALFORMED
              : instance_table_take_list(resync->table, reply->body, resync->checks,
                                         settings->sync.namespaces);
    if (change == INSTANCE_TABLE_MALFORMED) {
        fail(resync, reply, str_or(error, "the reply is malformed"));
        return;
    }

    xreplace(&resync->checks, NULL);
    xreplace(&resync->error, NULL);
    backoff_reset(&resync->backoff);
    resync->current = true;
    int64_t period = settings->consul.resync;
    timer_set(&resync->timer,
              resync->again ? LIST_GAP : rng_between(&resync->rng, period * 9 / 10, period));

    if (change == INSTANCE_TABLE_CHANGED) {
        log_debug("Consul's services differ from what was known");
    }
    resync->listed(resync->aux, change == INSTANCE_TABLE_CHANGED);
}

static void
on_checks(void *aux, const struct http_reply *reply, const char *error)
{
    struct resync *resync = aux;
    if (error) {
        fail(resync, reply, error);
    } else {
        xreplace(&resync->checks, xmemdup0(reply->body, reply->length));
        request(resync, "/v1/agent/services", on_services);
    }
}

static void
start(void *aux)
{
    struct resync *resync = aux;
    resync->again = calls_busy(&resync->calls);
    if (!resync->again && consul_client_ready(resync->context->consul)) {
        instance_table_expect_list(resync->table);
        request(resync, "/v1/agent/checks", on_checks);
    }
}

static void
stop(struct resync *resync)
{
    timer_stop(&resync->timer);
    calls_cancel(&resync->calls);
    xreplace(&resync->checks, NULL);
    xreplace(&resync->error, NULL);
}

struct resync *
resync_create(const struct job_context *context, struct instance_table *table,
              void (*listed)(void *aux, bool differs), void *aux)
{
    struct resync *resync = xmalloc(sizeof *resync);
    *resync = (struct resync){context, table, listed, aux, .rng = clock_rng()};
    timer_init(&resync->timer, context->loop, start, resync);
    timer_set(&resync->timer, 0);
    return resync;
}

void
resync_destroy(struct resync *resync)
{
    stop(resync);
    free(resync);
}

void
resync_within(struct resync *resync, int64_t delay)
{
    if (!resync->backoff.failures) {
        timer_within(&resync->timer, delay);
    }
}

void
resync_restart(struct resync *resync)
{
    stop(resync);
    resync->current = false;
    timer_set(&resync->timer, 0);
}

bool
resync_is_current(const struct resync *resync)
{
    return resync->current;
}

const char *
resync_error(const struct resync *resync)
{
    return resync->error;
}
