#include <stdlib.h>

#include "agent/cluster/routes/leader.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/problem-set.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

char *
statuses_key(enum status_kind kind, const char *object_key)
{
    return xasprintf("%s %s", status_kind_name(kind), object_key);
}

/* Returns the object's key. */
static const char *
split_key(const char *key, enum status_kind *kind)
{
    for (*kind = 0;; ++*kind) {
        const char *rest = str_after(key, status_kind_name(*kind));
        if (str_starts(rest, " ")) {
            return rest + 1;
        }
    }
}

static const struct api_object *
find_object(const struct work_item *item, enum status_kind *kind)
{
    const struct routes_leader *leader = item->aux;
    const char *key = split_key(item->key, kind);
    return dict_get(informer_objects(leader->watches[*kind].informer), key);
}

/* 'refusal' is the API server's, or NULL. */
static void
file_refusal(struct routes_leader *leader, const char *key, struct object_ref ref,
             const char *refusal)
{
    AUTO_FREE char *problem_key = xasprintf("status of %s", key);
    AUTO_PROBLEMS struct problems problems = {0};
    if (refusal) {
        problems_add(&problems, ref, "StatusRefused", "cannot write its status: %s", refusal);
    }
    problem_set_set(leader->context->problem_set, ROUTES_JOB, problem_key, &problems);
}

static void
finish(struct work_item *item)
{
    file_refusal(item->aux, item->key, (struct object_ref){0}, NULL);
    routes_leader_finish(item, WORK_DONE, NULL);
}

static void
on_patched(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    enum status_kind kind;
    const struct api_object *object = find_object(item, &kind);
    const struct kube_kind *of = routes_leader_kind((enum watched) kind);
    if (!reply->error || reply->absent || !object) {
        finish(item);
    } else if (reply->status == 409) {
        /* The watch is about to bring the newer version. */
        routes_leader_finish(item, WORK_FAILED, NULL);
    } else if (reply->status == 400 || reply->status == 413 || reply->status == 422) {
        file_refusal(item->aux, item->key, meta_ref(&object->meta, of->api_version, of->kind),
                     reply->error);
        routes_leader_finish(item, WORK_REFUSED, NULL);
    } else if (reply->retry_after) {
        work_retry_after(item, reply->retry_after);
    } else {
        AUTO_FREE char *failure = xasprintf("cannot write a status: %s", reply->error);
        routes_leader_finish(item, reply->status == 403 ? WORK_REFUSED : WORK_FAILED, failure);
    }
}

static void
patch(struct work_item *item, enum status_kind kind, const struct meta *meta, json_object *status)
{
    struct routes_leader *leader = item->aux;
    AUTO_JSON json_object *body = json_object_new_object();
    js_set_string(js_ensure_object(body, "metadata"), "resourceVersion", meta->version);
    js_set(body, "status", status);
    struct kube_request request = {
        .method = "PATCH",
        .kind = routes_leader_kind((enum watched) kind),
        .ns = str_or(meta->ns, NULL),
        .name = meta->name,
        .subresource = "status",
        .body = body,
        .content_type = KUBE_MERGE_PATCH,
    };
    kube_send(leader->context->kube, &item->calls, &request, on_patched, item);
}

static void
run_status(struct work_item *item)
{
    struct routes_leader *leader = item->aux;
    struct survey survey = {.plan = leader->plan, .entry_cache = leader->entry_cache};
    struct status_report report = {.survey = &survey};
    report.object = find_object(item, &report.kind);
    if (!report.object) {
        finish(item);
        return;
    }

    /* A status names the generation that it is about, so the plan must have seen that one. */
    const struct meta *meta = &report.object->meta;
    bool ripe = routes_leader_is_informed(leader) && work_allowed(item) &&
                !dict_has(&leader->watches[report.kind].changed, meta->key) &&
                !status_is_pending(&report);
    json_object *status = ripe ? status_to_json(&report, clock_wall()) : NULL;
    survey_clear(&survey);
    if (!ripe) {
        routes_reconcile_forget(&leader->offered_statuses[report.kind], meta->key);
    }
    if (status) {
        patch(item, report.kind, meta, status);
    } else {
        finish(item);
    }
}

struct worker *
statuses_create_worker(struct routes_leader *leader)
{
    struct worker_spec spec = {.job = ROUTES_JOB,
                               .concurrency = 4,
                               .run = run_status,
                               .allowed = routes_leader_may_write,
                               .aux = leader};
    return worker_create(leader->context->queue, &spec);
}

void
statuses_withdraw(struct routes_leader *leader, enum status_kind kind, const char *object_key)
{
    AUTO_FREE char *key = statuses_key(kind, object_key);
    worker_cancel(leader->statuses, key);
    free(dict_remove(&leader->failures, key));
    problem_set_set(leader->context->problem_set, ROUTES_JOB, key, NULL);
    file_refusal(leader, key, (struct object_ref){0}, NULL);
}
