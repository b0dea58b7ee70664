/* A list may come from a stale cache, and a watch may have stalled.  So unless a watch has shown
 * the pod to end, nothing is removed until live reads agree with what our caches say of the pod, of
 * its Service and, for a Service without a selector, of its slices.  If they do not, a watch is
 * about to bring the news, and the pod is planned again. */
#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/node/services/state.h"
#include "agent/runtime/log.h"
#include "agent/runtime/problem-set.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* A slice has up to 1,000 endpoints, and a page must stay within what js_parse() takes. */
#define SLICES_PER_PAGE "4"

struct confirmation {
    struct work_item *item;
    struct services *services;
    char *ns, *pod, *uid, *service, *address;
    char *subject;
    unsigned events;
};

/* A service and its proxy go for the same reason, so they share one confirmation. */
static char *
subject_of(const struct instance *instance)
{
    return xasprintf("%s %s", str_or(instance->pod_uid, ""), str_or(instance->service, ""));
}

bool
confirm_is_done(const struct pod_state *state, const struct instance *instance)
{
    AUTO_FREE char *subject = subject_of(instance);
    return strlist_has(&state->confirmed, subject) ||
           (instance->pod_uid && strlist_has(&state->ended, instance->pod_uid));
}

/* Makes 'problems' the reason why the removal is stuck.  The pod's other problems stay filed. */
static void
file_obstacle(const struct confirmation *confirmation, const struct problems *problems)
{
    struct problem_set *problem_set = confirmation->services->context->problem_set;
    struct pod_state *state = services_pod(confirmation->services, confirmation->item->key);
    problems_clear(&state->unconfirmed);
    problems_extend(&state->unconfirmed, problems);

    AUTO_PROBLEMS struct problems all = {0};
    const struct problems *filed = problem_set_get(problem_set, SERVICES_JOB, state->key);
    if (filed) {
        problems_extend(&all, filed);
    }
    problems_extend(&all, problems);
    problem_set_set(problem_set, SERVICES_JOB, state->key, &all);
}

static void
agree(struct confirmation *confirmation)
{
    struct pod_state *state = services_pod(confirmation->services, confirmation->item->key);
    problems_clear(&state->unconfirmed);
    if (state->events == confirmation->events) {
        strlist_add_new(&state->confirmed, confirmation->subject);
    }
    work_finish(confirmation->item, WORK_MORE);
}

static void
disagree(struct confirmation *confirmation, const struct kube_reply *reply)
{
    log_debug("pod %s: a removal waits: %s", confirmation->item->key,
              reply->error && !reply->absent ? reply->error : "our cache is behind");
    if (reply->status == 403) {
        /* No retry will cure this, and the watches may not show it. */
        AUTO_PROBLEMS struct problems problems = {0};
        problems_add(
            &problems, (struct object_ref){"v1", "Pod", confirmation->ns, confirmation->pod, NULL},
            "RemovalUnconfirmed", "its instances stay until this can be read: %s", reply->error);
        file_obstacle(confirmation, &problems);
    }
    work_retry_after(confirmation->item, reply->retry_after);
}

static bool
is_as_cached(const struct confirmation *confirmation, const struct kube_kind *kind,
             const char *name, json_object *live)
{
    const struct local_watches *local = confirmation->services->context->local;
    return str_eq(local_version(local, kind, confirmation->ns, name),
                  js_string(live, "metadata.resourceVersion"));
}

static void read_slices(struct confirmation *, const char *page);

static void
on_slices(void *aux, const struct kube_reply *reply)
{
    struct confirmation *confirmation = aux;
    bool same = js_array(reply->body, "items") != NULL;
    JS_FOR_EACH (slice, js_array(reply->body, "items")) {
        same &= is_as_cached(confirmation, &kube_slices, js_string(slice, "metadata.name"), slice);
    }
    const char *page = js_string(reply->body, "metadata.continue");
    if (!same) {
        disagree(confirmation, reply);
    } else if (str_empty(page)) {
        agree(confirmation);
    } else {
        read_slices(confirmation, page);
    }
}

static void
read_slices(struct confirmation *confirmation, const char *page)
{
    AUTO_FREE char *selector =
        xasprintf(SLICES_NOT_DERIVED "," SLICE_SERVICE_LABEL "=%s", confirmation->service);
    AUTO_TEXT struct text query = {0};
    text_puts(&query, "limit=" SLICES_PER_PAGE "&labelSelector=");
    text_put_url(&query, selector);
    if (page) {
        text_puts(&query, "&continue=");
        text_put_url(&query, page);
    }
    kube_send(
        confirmation->services->context->kube, &confirmation->item->calls,
        &(struct kube_request){.kind = &kube_slices, .ns = confirmation->ns, .query = query.data},
        on_slices, confirmation);
}

static void
on_service(void *aux, const struct kube_reply *reply)
{
    struct confirmation *confirmation = aux;
    if ((reply->error && !reply->absent) ||
        !is_as_cached(confirmation, &kube_services, confirmation->service, reply->body)) {
        disagree(confirmation, reply);
        return;
    }
    if (reply->absent || js_object(reply->body, "spec.selector")) {
        agree(confirmation);
    } else {
        read_slices(confirmation, NULL);
    }
}

/* The very pod that was registered runs elsewhere.  Pods never move, so node.name or consul.address
 * is wrong, and removing what seems stale would empty another node's agent. */
static void
refuse_other_node(struct confirmation *confirmation, json_object *pod)
{
    const struct job_context *context = confirmation->services->context;
    AUTO_PROBLEMS struct problems problems = {0};
    problems_add(&problems, object_ref_from_json(pod), "PodOnAnotherNode",
                 "this Consul agent has its instances, but it runs on node %s, not %s; they are "
                 "left alone; check node.name and consul.address",
                 str_or(js_string(pod, "spec.nodeName"), "(none)"), context->settings->node_name);
    file_obstacle(confirmation, &problems);
    work_finish(confirmation->item, WORK_REFUSED);
}

static bool
has_ended(const struct confirmation *confirmation, json_object *pod)
{
    return js_is(pod, "status.phase", "Succeeded") || js_is(pod, "status.phase", "Failed") ||
           (confirmation->uid && !js_is(pod, "metadata.uid", confirmation->uid));
}

static void
on_pod(void *aux, const struct kube_reply *reply)
{
    struct confirmation *confirmation = aux;
    const struct job_context *context = confirmation->services->context;
    json_object *pod = reply->body;
    bool is_pod = js_is(pod, "metadata.name", confirmation->pod);
    bool elsewhere = is_pod && !js_is(pod, "spec.nodeName", context->settings->node_name);
    bool is_that_pod = confirmation->uid || js_is(pod, "status.podIP", confirmation->address);

    if (reply->absent || (is_pod && has_ended(confirmation, pod)) || (elsewhere && !is_that_pod)) {
        agree(confirmation);
    } else if (elsewhere) {
        refuse_other_node(confirmation, pod);
    } else if (!is_pod || !is_as_cached(confirmation, &kube_pods, confirmation->pod, pod)) {
        disagree(confirmation, reply);
    } else if (confirmation->service) {
        kube_get(context->kube, &confirmation->item->calls, &kube_services, confirmation->ns,
                 confirmation->service, on_service, confirmation);
    } else {
        agree(confirmation);
    }
}

static void
release(void *data)
{
    struct confirmation *confirmation = data;
    free(confirmation->ns);
    free(confirmation->pod);
    free(confirmation->uid);
    free(confirmation->service);
    free(confirmation->address);
    free(confirmation->subject);
    free(confirmation);
}

void
confirm_start(struct work_item *item, const struct instance *instance)
{
    struct services *services = item->aux;
    struct confirmation *confirmation = xmalloc(sizeof *confirmation);
    *confirmation = (struct confirmation){
        .item = item,
        .services = services,
        .ns = xstrdup(instance->pod_ns),
        .pod = xstrdup(instance->pod_name),
        .uid = xstrdup_or_null(instance->pod_uid),
        .service = xstrdup_or_null(instance->service),
        .address = xstrdup_or_null(instance->address),
        .subject = subject_of(instance),
        .events = services_pod(services, item->key)->events,
    };
    item->data = confirmation;
    item->release = release;

    /* A slow API server must not keep health changes from Consul. */
    work_step_aside(item);
    kube_get(services->context->kube, &item->calls, &kube_pods, confirmation->ns, confirmation->pod,
             on_pod, confirmation);
}
