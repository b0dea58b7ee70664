#include "agent/cluster/routes/status-writer.h"

#include <stdlib.h>
#include <string.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/offers.h"
#include "agent/runtime/queue.h"
#include "k8s/json/js.h"

struct status_writer {
    struct status_writer_spec spec;
    struct worker *worker;
    struct offers offered[N_STATUS_KINDS]; /* By the object's key. */
    enum status_kind ending;               /* Whose round is being ended. */
};

/* The key of an object's turn, and of its problems. */
static char *
make_key(enum status_kind kind, const char *object_key)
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
    const struct status_writer *writer = item->aux;
    struct route_inputs views = routes_watches_inputs(writer->spec.watches);
    const char *key = split_key(item->key, kind);
    return dict_get(status_objects(&views, *kind), key);
}

/* 'refusal' is the API server's, or NULL. */
static void
file_refusal(const struct status_writer *writer, const char *key, struct object_ref ref,
             const char *refusal)
{
    AUTO_FREE char *problem_key = xasprintf("status of %s", key);
    AUTO_PROBLEMS struct problems problems = {0};
    if (refusal) {
        problems_file(&problems, ref, REASON_STATUS_REFUSED, "cannot write its status: %s",
                      refusal);
    }
    problem_set_set(writer->spec.context->problem_set, writer->spec.job, problem_key, &problems);
}

static void
finish(struct work_item *item)
{
    file_refusal(item->aux, item->key, (struct object_ref){0}, NULL);
    work_finish(item, WORK_DONE);
}

static void
on_patched(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    enum status_kind kind;
    const struct api_object *object = find_object(item, &kind);
    if (!reply->error || reply->absent || !object) {
        finish(item);
        return;
    }

    /* Admission can forbid a write too, but only the authorizer's denial is about our rights. */
    enum outcome outcome = reply->outcome;
    if (outcome == OUTCOME_FORBIDDEN && !strstr(reply->error, "cannot patch resource")) {
        outcome = OUTCOME_REFUSED;
    }
    if (outcome == OUTCOME_REFUSED) {
        const struct kube_kind *of = routes_kind(kind);
        file_refusal(item->aux, item->key, meta_ref(&object->meta, of->api_version, of->kind),
                     reply->error);
    }
    work_fail(item, outcome, reply->retry_after, "cannot write a status: %s", reply->error);
}

static void
patch(struct work_item *item, enum status_kind kind, const struct meta *meta, json_object *status)
{
    const struct status_writer *writer = item->aux;
    AUTO_JSON json_object *body = json_object_new_object();
    js_set_string(js_ensure_object(body, "metadata"), "resourceVersion", meta->version);
    js_set(body, "status", status);
    struct kube_request request = {
        .method = "PATCH",
        .kind = routes_kind(kind),
        .ns = str_or(meta->ns, NULL),
        .name = meta->name,
        .subresource = "status",
        .body = body,
        .content_type = KUBE_MERGE_PATCH,
    };
    kube_send(writer->spec.context->kube, &item->calls, &request, on_patched, item);
}

static void
run(struct work_item *item)
{
    struct status_writer *writer = item->aux;
    struct survey survey = {0};
    struct status_report report = {.survey = &survey};
    report.object = find_object(item, &report.kind);
    if (!report.object) {
        finish(item);
        return;
    }

    /* A status names the generation that it is about, so the plan must have seen that one. */
    const struct meta *meta = &report.object->meta;
    bool ripe = work_allowed(item) && writer->spec.survey(writer->spec.aux, &survey) &&
                !routes_watches_is_newer(writer->spec.watches, report.kind, meta->key) &&
                !status_is_pending(&report);
    json_object *status = ripe ? status_to_json(&report, clock_wall()) : NULL;
    survey_clear(&survey);
    if (!ripe) {
        offers_forget(&writer->offered[report.kind], meta->key);
    }
    if (status) {
        patch(item, report.kind, meta, status);
    } else {
        finish(item);
    }
}

static void
tell(void *aux)
{
    const struct status_writer *writer = aux;
    writer->spec.changed(writer->spec.aux);
}

struct status_writer *
status_writer_create(const struct status_writer_spec *spec)
{
    struct status_writer *writer = xmalloc(sizeof *writer);
    *writer = (struct status_writer){.spec = *spec};
    struct worker_spec worker = {.job = spec->job,
                                 .concurrency = 4,
                                 .run = run,
                                 .drained = tell,
                                 .errors_changed = tell,
                                 .aux = writer};
    writer->worker = worker_create(spec->context->queue, &worker);
    return writer;
}

void
status_writer_destroy(struct status_writer *writer)
{
    if (writer) {
        worker_destroy(writer->worker);
        for (int kind = 0; kind < N_STATUS_KINDS; kind++) {
            offers_clear(&writer->offered[kind]);
        }
        free(writer);
    }
}

static void
offer(struct status_writer *writer, const struct status_report *report)
{
    const struct meta *meta = &report->object->meta;
    struct offers *offered = &writer->offered[report->kind];
    uint64_t diff_hash = status_diff_hash(report);
    if (!diff_hash) {
        return;
    } else if (status_is_pending(report)) {
        /* Most routes of a busy parent will have the same to say once it has settled. */
        offers_keep(offered, meta->key);
    } else if (offers_renew(offered, meta->key, hash_string(diff_hash, meta->version) | 1)) {
        AUTO_FREE char *key = make_key(report->kind, meta->key);
        AUTO_PROBLEMS struct problems problems = {0};
        status_problems(report, &problems);
        problem_set_set(writer->spec.context->problem_set, writer->spec.job, key, &problems);
        worker_submit(writer->worker, key);
    }
}

/* Drops the turn and the problems of an object that we have nothing more to say about. */
static void
withdraw(void *aux, const char *object_key)
{
    struct status_writer *writer = aux;
    AUTO_FREE char *key = make_key(writer->ending, object_key);
    worker_cancel(writer->worker, key);
    problem_set_set(writer->spec.context->problem_set, writer->spec.job, key, NULL);
    file_refusal(writer, key, (struct object_ref){0}, NULL);
}

void
status_writer_reconcile(struct status_writer *writer, struct survey *survey)
{
    struct route_inputs views = routes_watches_inputs(writer->spec.watches);
    for (enum status_kind kind = 0; kind < N_STATUS_KINDS; kind++) {
        DICT_FOR_EACH (item, status_objects(&views, kind)) {
            offer(writer, &(struct status_report){survey, kind, item->value});
        }
        writer->ending = kind;
        offers_end_round(&writer->offered[kind], withdraw, writer);
    }
}

bool
status_writer_is_busy(const struct status_writer *writer)
{
    return worker_pending(writer->worker) > 0;
}

const char *
status_writer_error(const struct status_writer *writer)
{
    return worker_error(writer->worker, OUTCOME_RETRY);
}

const char *
status_writer_lockout(const struct status_writer *writer)
{
    return worker_error(writer->worker, OUTCOME_FORBIDDEN);
}
