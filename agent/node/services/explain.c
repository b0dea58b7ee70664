/* "meshlet explain pod": gathers what consul/sync/diagnosis.c needs, with at most one live read. */
#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/kube/local-watches.h"
#include "agent/node/services/state.h"
#include "agent/node/services/yield.h"
#include "agent/runtime/problem-set.h"
#include "consul/sync/diagnosis.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define READ_TIME SECONDS(5)

/* It joins the asker's calls, so that it is freed when they are cancelled. */
struct pod_question {
    struct call call;
    struct calls reads;
    struct services *services;
    char *ns, *name, *key;
    explain_done_fn *done;
    void *aux;
};

static void
question_destroy(struct call *call)
{
    struct pod_question *question = CONTAINER_OF(call, struct pod_question, call);
    calls_cancel(&question->reads);
    free(question->ns);
    free(question->name);
    free(question->key);
    free(question);
}

static json_object *
instances_of(const struct pod_question *question)
{
    AUTO_JSON json_object *all = listing_build(question->services);
    json_object *own = json_object_new_array();
    JS_FOR_EACH (instance, all) {
        if (js_is(instance, "namespace", question->ns) && js_is(instance, "pod", question->name)) {
            js_append(own, json_object_get(instance));
        }
    }
    return own;
}

/* 'input' holds what the live read gave. */
static void
answer(struct pod_question *question, struct diagnosis_input input)
{
    const struct services *services = question->services;
    const struct job_context *context = services->context;
    struct sync_options options = context->settings->sync;
    options.version = consul_client_version(context->consul);
    AUTO_JSON json_object *instances = instances_of(question);

    input.cache = local_cache(context->local);
    input.options = &options;
    input.node = context->settings->node_name;
    input.ns = question->ns;
    input.name = question->name;
    input.services_listed = local_services_listed(context->local, question->ns);
    input.out_of_touch = kube_outage(context->kube) > 0;
    input.unreadable = local_unreadable(context->local, &kube_pods, question->ns, question->name);
    input.service_unreadable =
        local_unreadable(context->local, &kube_services, question->ns, NULL) ||
        local_unreadable(context->local, &kube_slices, question->ns, NULL);
    input.problems = problem_set_get(context->problem_set, SERVICES_JOB, question->key);
    input.instances = instances;
    input.consul_error = str_or(
        input.consul_error, str_or(consul_client_error(context->consul), services->resync.error));
    input.yield_reason = services_yielding(services) ? yield_reason(services->yield) : NULL;

    call_leave(&question->call);
    question->done(question->aux, diagnose_pod(&input));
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
explain_pod(void *job, const char *ns, const char *name, struct calls *calls, explain_done_fn *done,
            void *aux)
{
    struct pod_question *question = xmalloc(sizeof *question);
    *question = (struct pod_question){.services = job,
                                      .ns = xstrdup(ns),
                                      .name = xstrdup(name),
                                      .key = object_key(ns, name),
                                      .done = done,
                                      .aux = aux};
    call_join(&question->call, calls, question_destroy);

    const struct job_context *context = question->services->context;
    AUTO_JSON json_object *instances = instances_of(question);
    if (!node_cache_pod(local_cache(context->local), question->key)) {
        struct kube_request request = {
            .kind = &kube_pods, .ns = ns, .name = name, .timeout = READ_TIME};
        kube_send(context->kube, &question->reads, &request, on_pod, question);
    } else if (js_length(instances) && consul_client_ready(context->consul)) {
        struct consul_request request = {.path = "/v1/agent/checks",
                                         .ns = context->settings->sync.namespaces ? "*" : NULL,
                                         .timeout = READ_TIME};
        consul_send(context->consul, &question->reads, &request, on_checks, question);
    } else {
        answer(question, (struct diagnosis_input){0});
    }
}
