#include "agent/kube/profile-writer.h"

#include <stdlib.h>

#include "agent/runtime/queue.h"
#include "k8s/profiles/spec.h"
#include "k8s/util/text.h"

const struct kube_kind profile_kinds[] = {
    [KIND_PROFILE] = {PROFILE_API, "NodeProfile", "nodeprofiles"},
    [KIND_SUMMARY] = {PROFILE_API, "NodeSummary", "nodesummaries"},
    [KIND_CONFIGURATION] = {PROFILE_API, "NodeConfiguration", "nodeconfigurations"},
};

struct profile_writer {
    struct profile_writer_spec spec;
    struct kube *kube;
    struct worker *worker;
};

static void
on_reply(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    struct profile_writer *writer = item->aux;
    bool overtaken = !reply->error || reply->outcome == OUTCOME_CONFLICT || reply->absent;
    writer->spec.end(writer->spec.aux, item->key, overtaken);
    if (!reply->error) {
        work_accepted(item);
    }
    if (overtaken) {
        work_finish(item, WORK_DONE);
    } else {
        work_fail(item, reply->outcome, reply->retry_after, "cannot write %s: %s",
                  (char *) item->data, reply->error);
    }
}

static void
run(struct work_item *item)
{
    struct profile_writer *writer = item->aux;
    if (!work_allowed(item)) {
        work_finish(item, WORK_FAILED); /* If the lease is really lost, the writer goes. */
        return;
    }
    AUTO_PROFILE_REQUEST struct profile_request request = {0};
    if (!writer->spec.begin(writer->spec.aux, item->key, &request)) {
        work_finish(item, WORK_DONE);
        return;
    }

    item->data = xasprintf("%s %s", profile_kind_name(request.kind), request.name);
    item->release = free;
    struct kube_request call = {
        .method = request.method,
        .kind = &profile_kinds[request.kind],
        .name = str_eq(request.method, "POST") ? NULL : request.name,
        .subresource = request.subresource,
        .body = request.body,
        .content_type = str_eq(request.method, "PATCH") ? "application/json-patch+json" : NULL,
    };
    kube_send(writer->kube, &item->calls, &call, on_reply, item);
}

static bool
allowed(void *aux, const char *key)
{
    const struct profile_writer *writer = aux;
    return !writer->spec.allowed || writer->spec.allowed(writer->spec.aux, key);
}

static void
announce(void *aux)
{
    const struct profile_writer *writer = aux;
    writer->spec.error_changed(writer->spec.aux);
}

struct profile_writer *
profile_writer_create(struct kube *kube, struct work_queue *queue,
                      const struct profile_writer_spec *spec)
{
    struct profile_writer *writer = xmalloc(sizeof *writer);
    *writer = (struct profile_writer){.spec = *spec, .kube = kube};
    struct worker_spec worker = {
        .job = "profiles",
        .concurrency = spec->concurrency,
        .despite_dry_run = true,
        .run = run,
        .allowed = allowed,
        .errors_changed = announce,
        .aux = writer,
    };
    writer->worker = worker_create(queue, &worker);
    return writer;
}

void
profile_writer_destroy(struct profile_writer *writer)
{
    if (writer) {
        worker_destroy(writer->worker);
        free(writer);
    }
}

void
profile_writer_submit(struct profile_writer *writer, const char *key)
{
    worker_submit(writer->worker, key);
}

const char *
profile_writer_error(const struct profile_writer *writer, enum outcome outcome)
{
    return worker_error(writer->worker, outcome);
}
