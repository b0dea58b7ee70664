/* Reads that Consul's servers must answer: whose a name is, the mesh gateway mode, a namespace.
 * Without a leader each takes many seconds, so they are no part of a pod's turn, where they would
 * hold up health changes.  The pods that ask the same question share one read. */
#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/node/services/state.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "k8s/util/text.h"

#define CONCURRENT_LOOKUPS 2

/* A name with thousands of instances has a long catalog entry. */
#define MAX_REPLY ((size_t) 64 << 20)

struct server_lookup {
    struct agent_call call;
    struct dict pods; /* The keys of those that have asked, oldest first. */
    char *error;      /* Why the last try failed, or NULL. */
};

static void
lookup_destroy(void *value)
{
    struct server_lookup *lookup = value;
    agent_call_clear(&lookup->call);
    dict_clear(&lookup->pods, NULL);
    free(lookup->error);
    free(lookup);
}

static void
wake_pods(struct services *services, const struct server_lookup *lookup)
{
    DICT_FOR_EACH (entry, &lookup->pods) {
        worker_submit(services->worker, entry->key);
    }
}

static void
finish(struct work_item *item)
{
    struct services *services = item->aux;
    lookup_destroy(dict_remove(&services->lookups, item->key));
    work_finish(item, WORK_DONE);
}

static void
on_reply(void *aux, const struct http_reply *http, const char *error)
{
    struct work_item *item = aux;
    struct services *services = item->aux;
    struct server_lookup *lookup = dict_get(&services->lookups, item->key);
    log_debug("%s: %s", item->key, str_or(error, "done"));

    struct agent_call_reply reply = {http->status, http->body, error};
    if (agent_call_take_reply(&lookup->call, &reply, &services->table, &services->server_cache,
                              clock_now()) == CALL_ACCEPTED) {
        wake_pods(services, lookup);
        finish(item);
        return;
    }

    /* A Consul that is not there at all is for the client to report. */
    error = str_or(error, "the reply is malformed");
    if ((http->status || http->timed_out) && !str_eq(error, lookup->error)) {
        xreplace(&lookup->error, xstrdup(error));
        wake_pods(services, lookup);
    }
    if (http->status == 400 || http->status == 404) {
        work_finish(item, WORK_REFUSED); /* One pod's name must not keep the node unready. */
    } else {
        work_retry_after(item, http->retry_after);
    }
}

static void
run(struct work_item *item)
{
    struct services *services = item->aux;
    struct server_lookup *lookup = dict_get(&services->lookups, item->key);
    DICT_FOR_EACH (entry, &lookup->pods) {
        const struct pod_state *state = dict_get(&services->pods, entry->key);
        if (!state || !str_eq(state->lookup, item->key)) {
            dict_remove(&lookup->pods, entry->key);
        }
    }
    if (!services->active || !dict_count(&lookup->pods)) {
        finish(item); /* Every pod gets a turn when the job becomes active, and asks again. */
        return;
    }

    AUTO_FREE char *path = agent_call_path(&lookup->call);
    struct consul_request request = {
        .path = path, .ns = lookup->call.consul_ns, .max_body = MAX_REPLY};
    consul_send(services->context->consul, &item->calls, &request, on_reply, item);
}

const char *
lookups_join(struct pod_state *state, const struct agent_call *call)
{
    struct services *services = state->services;
    AUTO_FREE char *path = agent_call_path(call);
    xreplace(&state->lookup, xasprintf("%s %s", path, str_or(call->consul_ns, "-")));

    struct server_lookup *lookup = dict_get(&services->lookups, state->lookup);
    if (!lookup) {
        lookup = xcalloc(1, sizeof *lookup);
        lookup->call = (struct agent_call){.type = call->type,
                                           .subject = xstrdup(call->subject),
                                           .consul_ns = xstrdup_or_null(call->consul_ns)};
        dict_put(&services->lookups, state->lookup, lookup);
        worker_submit(services->reader, state->lookup);
    }
    dict_put(&lookup->pods, state->key, NULL);
    return lookup->error;
}

void
lookups_init(struct services *services, void (*drained)(void *services))
{
    services->reader =
        worker_create(services->context->queue, &(struct worker_spec){
                                                    .job = SERVICES_JOB,
                                                    .concurrency = CONCURRENT_LOOKUPS,
                                                    .run = run,
                                                    .drained = drained,
                                                    .aux = services,
                                                });
}

void
lookups_clear(struct services *services)
{
    worker_destroy(services->reader);
    dict_clear(&services->lookups, lookup_destroy);
}
