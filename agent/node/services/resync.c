/* Lists the Consul agent's services and checks, which cannot be watched. */
#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/node/services/state.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "k8s/util/text.h"

#define MAX_LIST ((size_t) 128 << 20)
#define RETRY_FIRST 200
#define RETRY_MOST SECONDS(1)

/* Asking again this soon after a list keeps a run of failing writes from listing in a loop. */
#define LIST_GAP 50

static void
request(struct services *services, const char *path, consul_done_fn *done)
{
    const struct job_context *context = services->context;
    consul_send(context->consul, &services->resync.calls,
                &(struct consul_request){.path = path,
                                         .ns = context->settings->sync.namespaces ? "*" : NULL,
                                         .max_body = MAX_LIST},
                done, services);
}

static void
fail(struct services *services, const struct http_reply *reply, const char *error)
{
    struct resync *resync = &services->resync;
    xreplace(&resync->checks, NULL);

    /* The client reports a Consul that does not answer. */
    if (reply->status) {
        xreplace(&resync->error, xasprintf("cannot list Consul's services: %s", error));
    }
    timer_set(&resync->timer, MAX(reply->retry_after, backoff_next(&resync->backoff, &resync->rng,
                                                                   RETRY_FIRST, RETRY_MOST)));
    services_review(services);
}

static void
on_services(void *aux, const struct http_reply *reply, const char *error)
{
    struct services *services = aux;
    struct resync *resync = &services->resync;
    const struct settings *settings = services->context->settings;
    enum instance_table_change change =
        error ? INSTANCE_TABLE_MALFORMED
              : instance_table_take_list(&services->table, reply->body, resync->checks,
                                         settings->sync.namespaces);
    if (change == INSTANCE_TABLE_MALFORMED) {
        fail(services, reply, str_or(error, "the reply is malformed"));
        return;
    }

    xreplace(&resync->checks, NULL);
    xreplace(&resync->error, NULL);
    backoff_reset(&resync->backoff);
    resync->current = true;
    int64_t period = settings->consul.resync;
    server_cache_expire(&services->server_cache, clock_now() - 2 * period - SECONDS(10));
    timer_set(&resync->timer,
              resync->again ? LIST_GAP : rng_between(&resync->rng, period * 9 / 10, period));

    if (change == INSTANCE_TABLE_CHANGED) {
        log_debug("Consul's services differ from what was known");
        services_submit_all(services);
    }
    services_review(services);
}

static void
on_checks(void *aux, const struct http_reply *reply, const char *error)
{
    struct services *services = aux;
    if (error) {
        fail(services, reply, error);
    } else {
        xreplace(&services->resync.checks, xmemdup0(reply->body, reply->length));
        request(services, "/v1/agent/services", on_services);
    }
}

static void
start(void *aux)
{
    struct services *services = aux;
    services->resync.again = calls_busy(&services->resync.calls);
    if (!services->resync.again && consul_client_ready(services->context->consul)) {
        instance_table_expect_list(&services->table);
        request(services, "/v1/agent/checks", on_checks);
    }
}

void
resync_init(struct services *services)
{
    services->resync.rng = clock_rng();
    timer_init(&services->resync.timer, services->context->loop, start, services);
    resync_within(services, 0);
}

void
resync_clear(struct resync *resync)
{
    timer_stop(&resync->timer);
    calls_cancel(&resync->calls);
    xreplace(&resync->checks, NULL);
    xreplace(&resync->error, NULL);
}

void
resync_within(struct services *services, int64_t delay)
{
    timer_within(&services->resync.timer, delay);
}

void
resync_restart(struct services *services)
{
    resync_clear(&services->resync);
    services->resync.current = false;

    /* What was refused may pass with a new token, or a new Consul. */
    DICT_FOR_EACH (entry, &services->table.instances) {
        struct instance *instance = entry->value;
        for (size_t i = 0; i < N_REFUSAL_SLOTS; i++) {
            instance->memory.refusals[i].retry_at = 0;
        }
    }
    resync_within(services, 0);
    services_review(services);
}
