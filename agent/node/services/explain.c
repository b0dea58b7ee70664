#include "agent/node/services/explain.h"

#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/kube/local-watches.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

#define READ_TIME SECONDS(5)

/* It joins the asker's calls, so that it is freed when they are cancelled. */
struct open_question {
    struct call call;
    struct calls reads;
    struct pod_question asked; /* With copies of its strings. */
    explain_done_fn *done;
    void *aux;
};

static void
question_destroy(struct call *call)
{
    struct open_question *question = CONTAINER_OF(call, struct open_question, call);
    calls_cancel(&question->reads);
    free((char *) question->asked.ns);
    free((char *) question->asked.name);
    free(question);
}

/* 'input' holds what the live read gave. */
static void
answer(struct open_question *question, struct diagnosis_input input)
{
    const struct job_context *context = question->asked.context;
    input.node = context->settings->node_name;
    input.ns = question->asked.ns;
    input.name = question->asked.name;
    input.out_of_touch = kube_outage(context->kube) > 0;
    input.unreadable = local_unreadable(context->local, &kube_pods, input.ns, input.name);
    input.consul_error = str_or(input.consul_error, consul_client_error(context->consul));

    struct calls *calls = question->call.set;
    call_leave(&question->call);
    AUTO_FREE char *key = object_key(input.ns, input.name);
    catalog_follower_explain(question->asked.catalog, key,
                             question->asked.diagnose(question->asked.job, &input), calls,
                             question->done, question->aux);
    question_destroy(&question->call);
}

static void
on_pod(void *question, const struct kube_reply *reply)
{
    answer(question, (struct diagnosis_input){.live_pod = reply->body,
                                              .live_error = reply->absent ? NULL : reply->error});
}

static void
on_checks(void *question, const struct http_reply *reply, const char *error)
{
    AUTO_JSON json_object *checks = error ? NULL : js_parse(reply->body, reply->length, NULL);
    if (!error && !js_object(checks, "")) {
        error = "its list of checks is malformed";
    }
    answer(question, (struct diagnosis_input){.checks = checks, .consul_error = error});
}

void
explain_pod(const struct pod_question *asked, struct calls *calls, explain_done_fn *done, void *aux)
{
    struct open_question *question = xmalloc(sizeof *question);
    *question = (struct open_question){.asked = *asked, .done = done, .aux = aux};
    question->asked.ns = xstrdup(asked->ns);
    question->asked.name = xstrdup(asked->name);
    call_join(&question->call, calls, question_destroy);

    const struct job_context *context = asked->context;
    if (!dict_has(node_cache_pods_in(local_cache(context->local), asked->ns), asked->name)) {
        struct kube_request request = {
            .kind = &kube_pods, .ns = asked->ns, .name = asked->name, .timeout = READ_TIME};
        kube_send(context->kube, &question->reads, &request, on_pod, question);
    } else if (asked->has_instances && consul_client_ready(context->consul) &&
               !catalog_follower_outage(asked->catalog)) {
        struct consul_request request = {.path = "/v1/agent/checks",
                                         .ns = context->settings->sync.namespaces ? "*" : NULL,
                                         .timeout = READ_TIME};
        consul_send(context->consul, &question->reads, &request, on_checks, question);
    } else {
        answer(question, (struct diagnosis_input){0});
    }
}
