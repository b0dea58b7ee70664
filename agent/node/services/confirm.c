#include "agent/node/services/confirm.h"

#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/runtime/log.h"
#include "agent/runtime/problem-set.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* A slice has up to 1,000 endpoints, and a page must stay within what js_parse() takes. */
#define SLICES_PER_PAGE "4"

struct confirmer {
    const struct job_context *context;
    const char *job;
    struct strlist ended;     /* UIDs. */
    struct strlist confirmed; /* Removals that live reads have borne out since the last event. */
    unsigned events;          /* Counts them, so that a read can tell that it was overtaken. */
    struct problems obstacle;
};

struct confirmation {
    struct work_item *item;
    struct confirmer *confirmer;
    char *ns, *pod, *uid, *service, *address;
    char *subject;
    unsigned events;
};

struct confirmer *
confirmer_create(const struct job_context *context, const char *job)
{
    struct confirmer *confirmer = xmalloc(sizeof *confirmer);
    *confirmer = (struct confirmer){.context = context, .job = job};
    return confirmer;
}

void
confirmer_destroy(struct confirmer *confirmer)
{
    confirmer_rest(confirmer, true);
    problems_clear(&confirmer->obstacle);
    free(confirmer);
}

void
confirmer_note_event(struct confirmer *confirmer)
{
    confirmer->events++;
    strlist_clear(&confirmer->confirmed);
}

void
confirmer_note_end(struct confirmer *confirmer, const char *uid)
{
    strlist_add_new(&confirmer->ended, uid);
}

void
confirmer_rest(struct confirmer *confirmer, bool settled)
{
    strlist_clear(&confirmer->confirmed);
    if (settled) {
        strlist_clear(&confirmer->ended);
    }
}

void
confirmer_report(struct confirmer *confirmer, bool wanted, struct problems *problems)
{
    if (wanted) {
        problems_extend(problems, &confirmer->obstacle);
    } else {
        problems_clear(&confirmer->obstacle);
    }
}

/* A service and its proxy go for the same reason, so they share one confirmation. */
static char *
subject_of(const struct instance *instance)
{
    return xasprintf("%s %s", str_or(instance->pod_uid, ""), str_or(instance->service, ""));
}

bool
confirmer_allows(const struct confirmer *confirmer, const struct instance *instance)
{
    AUTO_FREE char *subject = subject_of(instance);
    return strlist_has(&confirmer->confirmed, subject) ||
           (instance->pod_uid && strlist_has(&confirmer->ended, instance->pod_uid));
}

/* Makes 'problems' the reason why the removal is stuck.  The pod's other problems stay filed. */
static void
file_obstacle(const struct confirmation *confirmation, const struct problems *problems)
{
    struct problem_set *problem_set = confirmation->confirmer->context->problem_set;
    struct confirmer *confirmer = confirmation->confirmer;
    problems_clear(&confirmer->obstacle);
    problems_extend(&confirmer->obstacle, problems);

    AUTO_PROBLEMS struct problems all = {0};
    const struct problems *filed =
        problem_set_get(problem_set, confirmer->job, confirmation->item->key);
    if (filed) {
        problems_extend(&all, filed);
    }
    problems_extend(&all, problems);
    problem_set_set(problem_set, confirmer->job, confirmation->item->key, &all);
}

static void
agree(struct confirmation *confirmation)
{
    struct confirmer *confirmer = confirmation->confirmer;
    problems_clear(&confirmer->obstacle);
    if (confirmer->events == confirmation->events) {
        strlist_add_new(&confirmer->confirmed, confirmation->subject);
    }
    work_finish(confirmation->item, WORK_MORE);
}

static void
disagree(struct confirmation *confirmation, const struct kube_reply *reply)
{
    const char *why = reply->error && !reply->absent ? reply->error : "our cache is behind";
    log_debug("pod %s: a removal waits: %s", confirmation->item->key, why);
    if (reply->outcome == OUTCOME_FORBIDDEN) {
        /* No retry will cure this, and the watches may not show it. */
        AUTO_PROBLEMS struct problems problems = {0};
        problems_file(&problems,
                      (struct object_ref){"v1", "Pod", confirmation->ns, confirmation->pod, NULL},
                      REASON_REMOVAL_UNCONFIRMED, "its instances stay until this can be read: %s",
                      reply->error);
        file_obstacle(confirmation, &problems);
    }
    work_fail(confirmation->item, OUTCOME_RETRY, reply->retry_after, "a removal waits: %s", why);
}

static bool
is_as_cached(const struct confirmation *confirmation, const struct kube_kind *kind,
             const char *name, json_object *live)
{
    const struct local_watches *local = confirmation->confirmer->context->local;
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
        confirmation->confirmer->context->kube, &confirmation->item->calls,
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
    const struct job_context *context = confirmation->confirmer->context;
    AUTO_PROBLEMS struct problems problems = {0};
    problems_file(&problems, object_ref_from_json(pod), REASON_POD_ON_ANOTHER_NODE,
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
    const struct job_context *context = confirmation->confirmer->context;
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
confirmer_start(struct confirmer *confirmer, struct work_item *item,
                const struct instance *instance)
{
    struct confirmation *confirmation = xmalloc(sizeof *confirmation);
    *confirmation = (struct confirmation){
        .item = item,
        .confirmer = confirmer,
        .ns = xstrdup(instance->pod_ns),
        .pod = xstrdup(instance->pod_name),
        .uid = xstrdup_or_null(instance->pod_uid),
        .service = xstrdup_or_null(instance->service),
        .address = xstrdup_or_null(instance->definition->address),
        .subject = subject_of(instance),
        .events = confirmer->events,
    };
    item->data = confirmation;
    item->release = release;

    /* A slow API server must not keep health changes from Consul. */
    work_step_aside(item);
    kube_get(confirmer->context->kube, &item->calls, &kube_pods, confirmation->ns,
             confirmation->pod, on_pod, confirmation);
}
