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

struct lookup {
    struct step step;
    struct dict pods; /* The keys of those that have asked, oldest first. */
    char *error;      /* Why the last try failed, or NULL. */
};

static void
lookup_destroy(void *value)
{
    struct lookup *lookup = value;
    step_clear(&lookup->step);
    dict_clear(&lookup->pods, NULL);
    free(lookup->error);
    free(lookup);
}

static void
wake_pods(struct services *services, const struct lookup *lookup)
{
    DICT_FOR_EACH (entry, &lookup->pods) {
        writer_submit(services->writer, entry->key);
    }
}

static void
finish(struct write *write)
{
    struct services *services = write->aux;
    lookup_destroy(dict_remove(&services->lookups, write->key));
    write_finish(write, WRITE_DONE);
}

static void
on_reply(void *aux, const struct http_reply *http, const char *error)
{
    struct write *write = aux;
    struct services *services = write->aux;
    struct lookup *lookup = dict_get(&services->lookups, write->key);
    log_debug("%s: %s", write->key, str_or(error, "done"));

    struct step_reply reply = {http->status, http->body, error};
    if (step_take_reply(&lookup->step, &reply, &services->registry, &services->facts,
                        clock_now()) == STEP_ACCEPTED) {
        wake_pods(services, lookup);
        finish(write);
        return;
    }

    /* A Consul that is not there at all is for the client to report. */
    error = str_or(error, "the reply is malformed");
    if ((http->status || http->timed_out) && !str_eq(error, lookup->error)) {
        xreplace(&lookup->error, xstrdup(error));
        wake_pods(services, lookup);
    }
    if (http->status == 400 || http->status == 404) {
        write_finish(write, WRITE_REFUSED); /* One pod's name must not keep the node unready. */
    } else {
        write_retry_after(write, http->retry_after);
    }
}

static void
run(struct write *write)
{
    struct services *services = write->aux;
    struct lookup *lookup = dict_get(&services->lookups, write->key);
    DICT_FOR_EACH (entry, &lookup->pods) {
        const struct pod_state *state = dict_get(&services->pods, entry->key);
        if (!state || !str_eq(state->lookup, write->key)) {
            dict_remove(&lookup->pods, entry->key);
        }
    }
    if (!services->active || !dict_count(&lookup->pods)) {
        finish(write); /* Every pod gets a turn when the job becomes active, and asks again. */
        return;
    }

    AUTO_FREE char *path = step_path(&lookup->step);
    struct consul_request request = {
        .path = path, .ns = lookup->step.consul_ns, .max_body = MAX_REPLY};
    consul_send(services->agent->consul, &write->calls, &request, on_reply, write);
}

const char *
lookups_join(struct pod_state *state, const struct step *step)
{
    struct services *services = state->services;
    AUTO_FREE char *path = step_path(step);
    xreplace(&state->lookup, xasprintf("%s %s", path, str_or(step->consul_ns, "-")));

    struct lookup *lookup = dict_get(&services->lookups, state->lookup);
    if (!lookup) {
        lookup = xcalloc(1, sizeof *lookup);
        lookup->step = (struct step){.type = step->type,
                                     .subject = xstrdup(step->subject),
                                     .consul_ns = xstrdup_or_null(step->consul_ns)};
        dict_put(&services->lookups, state->lookup, lookup);
        writer_submit(services->reader, state->lookup);
    }
    dict_put(&lookup->pods, state->key, NULL);
    return lookup->error;
}

void
lookups_init(struct services *services, void (*drained)(void *services))
{
    services->reader = writer_create(services->agent->queue, &(struct writer_spec){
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
    writer_destroy(services->reader);
    dict_clear(&services->lookups, lookup_destroy);
}
