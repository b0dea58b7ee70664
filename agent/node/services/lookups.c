#include "agent/node/services/lookups.h"

#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/queue.h"
#include "consul/api/outcome.h"
#include "k8s/util/text.h"

#define CONCURRENT_LOOKUPS 2

struct lookups {
    struct consul_client *consul;
    struct lookups_spec spec;
    struct worker *worker;
    struct dict calls;   /* Its key in the queue -> struct agent_call */
    struct dict waiting; /* A pod's key -> that of its lookup, oldest first. */
};

static void
call_destroy(void *call)
{
    agent_call_clear(call);
    free(call);
}

/* Returns false if nobody waits for it. */
static bool
tell_pods(struct lookups *lookups, const char *key, bool wake)
{
    bool any = false;
    DICT_FOR_EACH (entry, &lookups->waiting) {
        if (str_eq(entry->value, key)) {
            any = true;
            if (wake) {
                lookups->spec.answered(lookups->spec.aux, entry->key);
            }
        }
    }
    return any;
}

static void
finish(struct work_item *item)
{
    struct lookups *lookups = item->aux;
    tell_pods(lookups, item->key, true);
    call_destroy(dict_remove(&lookups->calls, item->key));
    work_finish(item, WORK_DONE);
}

/* One pod's read must not keep the node unready, so an answer that is no passing fault is final. */
static void
fail(struct work_item *item, enum outcome outcome, int64_t retry_after, const char *error)
{
    work_fail(item, outcome == OUTCOME_ABSENT ? OUTCOME_REFUSED : outcome, retry_after, "%s",
              error);
}

static void
on_reply(void *aux, const struct http_reply *http, const char *error)
{
    struct work_item *item = aux;
    struct lookups *lookups = item->aux;
    struct agent_call_reply reply = {consul_outcome(http->status, error), error, http->body};
    if (agent_call_take_reply(dict_get(&lookups->calls, item->key), &reply, NULL,
                              lookups->spec.cache, clock_now())) {
        finish(item);
    } else {
        fail(item, reply.outcome, http->retry_after, error);
    }
}

static void
run(struct work_item *item)
{
    struct lookups *lookups = item->aux;
    const struct agent_call *call = dict_get(&lookups->calls, item->key);
    if (!consul_client_ready(lookups->consul) || !tell_pods(lookups, item->key, false)) {
        finish(item); /* Every pod is planned again when Consul is back. */
    } else {
        AUTO_FREE char *path = agent_call_path(call);
        consul_send(lookups->consul, &item->calls, &(struct consul_request){.path = path}, on_reply,
                    item);
    }
}

void
lookups_join(struct lookups *lookups, const char *pod_key, const struct agent_call *call)
{
    AUTO_FREE char *path = agent_call_path(call);
    char *key = xasprintf("%s %s", path, str_or(call->consul_ns, "-"));
    free(dict_put(&lookups->waiting, pod_key, key));
    if (!dict_has(&lookups->calls, key)) {
        struct agent_call *copy = xmalloc(sizeof *copy);
        *copy = agent_call_make(call->type, NULL, call->subject, call->consul_ns);
        dict_put(&lookups->calls, key, copy);
        worker_submit(lookups->worker, key);
    }
}

void
lookups_leave(struct lookups *lookups, const char *pod_key)
{
    free(dict_remove(&lookups->waiting, pod_key));
}

bool
lookups_busy(const struct lookups *lookups)
{
    return worker_pending(lookups->worker) > 0;
}

static void
on_drained(void *aux)
{
    const struct lookups *lookups = aux;
    lookups->spec.drained(lookups->spec.aux);
}

struct lookups *
lookups_create(const struct job_context *context, const struct lookups_spec *spec)
{
    struct lookups *lookups = xmalloc(sizeof *lookups);
    *lookups = (struct lookups){.consul = context->consul, .spec = *spec};
    struct worker_spec worker = {
        .job = spec->job,
        .concurrency = CONCURRENT_LOOKUPS,
        .run = run,
        .drained = on_drained,
        .aux = lookups,
    };
    lookups->worker = worker_create(context->queue, &worker);
    return lookups;
}

void
lookups_destroy(struct lookups *lookups)
{
    worker_destroy(lookups->worker);
    dict_clear(&lookups->calls, call_destroy);
    dict_clear(&lookups->waiting, free);
    free(lookups);
}
