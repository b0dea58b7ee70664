#include "agent/node/rollouts/answer.h"

#include <stdlib.h>

#include "agent/node/rollouts/kinds.h"
#include "agent/runtime/clock.h"
#include "k8s/util/text.h"

#define KEY "intent"

struct answerer {
    const struct job_context *job;
    struct worker *worker;
    bool (*may_write)(void *aux);
    void (*changed)(void *aux);
    void *aux;

    json_object *intent, *patch; /* 'patch' is NULL while nothing is due. */
    uint64_t submitted;
};

/* After a conflict, the watch brings a newer version, and with it a new answer. */
static void
on_patched(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    if (reply->error && reply->outcome != OUTCOME_CONFLICT && reply->outcome != OUTCOME_ABSENT) {
        work_fail(item, reply->outcome, reply->retry_after,
                  "cannot write the status of its TrafficIntent: %s", reply->error);
    } else {
        work_finish(item, WORK_DONE);
    }
}

static void
run(struct work_item *item)
{
    struct answerer *answerer = item->aux;
    if (!answerer->patch || !work_allowed(item) || !answerer->may_write(answerer->aux)) {
        answerer->submitted = 0;
        work_finish(item, WORK_DONE);
        return;
    }
    struct kube_request request = {
        .method = "PATCH",
        .kind = &kube_intents,
        .ns = js_string(answerer->intent, "metadata.namespace"),
        .name = js_string(answerer->intent, "metadata.name"),
        .subresource = "status",
        .body = answerer->patch,
        .content_type = KUBE_MERGE_PATCH,
    };
    kube_send(answerer->job->kube, &item->calls, &request, on_patched, item);
}

static void
on_errors(void *aux)
{
    const struct answerer *answerer = aux;
    answerer->changed(answerer->aux);
}

void
answerer_set(struct answerer *answerer, json_object *intent, const struct intent_answer *answer)
{
    json_object_put(answerer->intent);
    json_object_put(answerer->patch);
    answerer->intent = json_object_get(intent);
    answerer->patch = intent && answer ? intent_status_patch(intent, answer, clock_wall()) : NULL;
    if (!answerer->patch) {
        return;
    }
    uint64_t gist = hash_string(HASH_BASIS + answer->reason + 1000 * (uint64_t) answer->weight,
                                str_or(answer->message, ""));
    gist = hash_string(gist, str_or(js_string(intent, "metadata.resourceVersion"), ""));
    if (gist != answerer->submitted) {
        answerer->submitted = gist;
        worker_submit_urgent(answerer->worker, KEY);
    }
}

struct work_error
answerer_error(const struct answerer *answerer)
{
    return answerer ? worker_key_error(answerer->worker, KEY) : (struct work_error){0};
}

struct answerer *
answerer_create(const struct job_context *job, bool (*may_write)(void *aux),
                void (*changed)(void *aux), void *aux)
{
    struct answerer *answerer = xmalloc(sizeof *answerer);
    *answerer =
        (struct answerer){.job = job, .may_write = may_write, .changed = changed, .aux = aux};
    struct worker_spec spec = {.job = ROLLOUTS_JOB,
                               .concurrency = 1,
                               .run = run,
                               .errors_changed = on_errors,
                               .aux = answerer};
    answerer->worker = worker_create(job->queue, &spec);
    return answerer;
}

void
answerer_destroy(struct answerer *answerer)
{
    if (answerer) {
        worker_destroy(answerer->worker);
        json_object_put(answerer->intent);
        json_object_put(answerer->patch);
        free(answerer);
    }
}
