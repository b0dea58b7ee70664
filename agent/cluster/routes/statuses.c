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
find_object(const struct write *write, enum status_kind *kind)
{
    const struct term *term = write->aux;
    const char *key = split_key(write->key, kind);
    return dict_get(informer_objects(term->watches[*kind].informer), key);
}

/* 'refusal' is the API server's, or NULL. */
static void
file_refusal(struct term *term, const char *key, struct object_ref ref, const char *refusal)
{
    AUTO_FREE char *board_key = xasprintf("status of %s", key);
    AUTO_PROBLEMS struct problems problems = {0};
    if (refusal) {
        problems_add(&problems, ref, "StatusRefused", "cannot write its status: %s", refusal);
    }
    board_set(term->agent->board, ROUTES_JOB, board_key, &problems);
}

static void
finish(struct write *write)
{
    file_refusal(write->aux, write->key, (struct object_ref){0}, NULL);
    term_finish(write, WRITE_DONE, NULL);
}

static void
on_patched(void *aux, const struct kube_reply *reply)
{
    struct write *write = aux;
    enum status_kind kind;
    const struct api_object *object = find_object(write, &kind);
    const struct kube_kind *of = term_kind((enum watched) kind);
    if (!reply->error || reply->absent || !object) {
        finish(write);
    } else if (reply->status == 409) {
        /* The watch is about to bring the newer version. */
        term_finish(write, WRITE_FAILED, NULL);
    } else if (reply->status == 400 || reply->status == 413 || reply->status == 422) {
        file_refusal(write->aux, write->key, meta_ref(&object->meta, of->api_version, of->kind),
                     reply->error);
        term_finish(write, WRITE_REFUSED, NULL);
    } else if (reply->retry_after) {
        write_retry_after(write, reply->retry_after);
    } else {
        AUTO_FREE char *failure = xasprintf("cannot write a status: %s", reply->error);
        term_finish(write, reply->status == 403 ? WRITE_REFUSED : WRITE_FAILED, failure);
    }
}

static void
patch(struct write *write, enum status_kind kind, const struct meta *meta, json_object *status)
{
    struct term *term = write->aux;
    AUTO_JSON json_object *body = json_object_new_object();
    js_set_string(js_ensure_object(body, "metadata"), "resourceVersion", meta->version);
    js_set(body, "status", status);
    struct kube_request request = {
        .method = "PATCH",
        .kind = term_kind((enum watched) kind),
        .ns = str_or(meta->ns, NULL),
        .name = meta->name,
        .subresource = "status",
        .body = body,
        .content_type = KUBE_MERGE_PATCH,
    };
    kube_send(term->agent->kube, &write->calls, &request, on_patched, write);
}

static void
run_status(struct write *write)
{
    struct term *term = write->aux;
    struct survey survey = {.plan = term->plan, .mirror = term->mirror};
    struct status_report report = {.survey = &survey};
    report.object = find_object(write, &report.kind);
    if (!report.object) {
        finish(write);
        return;
    }

    /* A status names the generation that it is about, so the plan must have seen that one. */
    const struct meta *meta = &report.object->meta;
    bool ripe = term_is_informed(term) && write_allowed(write) &&
                !dict_has(&term->watches[report.kind].changed, meta->key) &&
                !status_is_pending(&report);
    json_object *status = ripe ? status_to_json(&report, clock_wall()) : NULL;
    survey_clear(&survey);
    if (!ripe) {
        review_forget(&term->offered_statuses[report.kind], meta->key);
    }
    if (status) {
        patch(write, report.kind, meta, status);
    } else {
        finish(write);
    }
}

struct writer *
statuses_create_writer(struct term *term)
{
    struct writer_spec spec = {.job = ROUTES_JOB,
                               .concurrency = 4,
                               .run = run_status,
                               .allowed = term_may_write,
                               .aux = term};
    return writer_create(term->agent->queue, &spec);
}

void
statuses_withdraw(struct term *term, enum status_kind kind, const char *object_key)
{
    AUTO_FREE char *key = statuses_key(kind, object_key);
    writer_cancel(term->statuses, key);
    free(dict_remove(&term->failures, key));
    board_set(term->agent->board, ROUTES_JOB, key, NULL);
    file_refusal(term, key, (struct object_ref){0}, NULL);
}
