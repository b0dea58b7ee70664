#include "agent/kube/profile-writer.h"

#include <stdlib.h>

#include "agent/runtime/queue.h"
#include "k8s/profiles/spec.h"
#include "k8s/util/dict.h"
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
    struct dict errors; /* By key. */
};

/* Takes over 'error', which may be NULL. */
static void
set_error(struct profile_writer *writer, const char *key, char *error)
{
    AUTO_FREE char *old =
        error ? dict_put(&writer->errors, key, error) : dict_remove(&writer->errors, key);
    if (!str_eq(old, error)) {
        writer->spec.error_changed(writer->spec.aux);
    }
}

static void
on_reply(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    struct profile_writer *writer = item->aux;
    bool overtaken = !reply->error || reply->status == 409 || reply->absent;
    writer->spec.end(writer->spec.aux, item->key, overtaken);

    /* An unreachable or busy server is the Kubernetes component's news, and a CRD that has just
     * gone is the watch's. */
    int status = reply->status;
    bool ours = !overtaken && status >= 400 && status != 401 && status != 404 && status != 429;
    set_error(writer, item->key,
              ours ? xasprintf("cannot write %s: %s", (char *) item->data, reply->error) : NULL);

    if (!reply->error) {
        work_accepted(item);
    }
    if (overtaken) {
        work_finish(item, WORK_DONE);
    } else if (ours && status < 500) {
        work_finish(item, WORK_REFUSED);
    } else {
        work_retry_after(item, reply->retry_after);
    }
}

static void
run(struct work_item *item)
{
    struct profile_writer *writer = item->aux;
    if (!work_allowed(item)) {
        work_finish(item, WORK_FAILED); /* If the lease is really lost, the sender goes. */
        return;
    }
    AUTO_PROFILE_REQUEST struct profile_request request = {0};
    if (!writer->spec.begin(writer->spec.aux, item->key, &request)) {
        set_error(writer, item->key, NULL);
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

struct profile_writer *
profile_writer_create(struct agent *agent, const struct profile_writer_spec *spec)
{
    struct profile_writer *writer = xmalloc(sizeof *writer);
    *writer = (struct profile_writer){.spec = *spec, .kube = agent->kube};
    struct worker_spec worker = {
        .job = "profiles",
        .concurrency = spec->concurrency,
        .despite_dry_run = true,
        .run = run,
        .allowed = allowed,
        .aux = writer,
    };
    writer->worker = worker_create(agent->queue, &worker);
    return writer;
}

void
profile_writer_destroy(struct profile_writer *writer)
{
    if (writer) {
        worker_destroy(writer->worker);
        dict_clear(&writer->errors, free);
        free(writer);
    }
}

void
profile_writer_submit(struct profile_writer *writer, const char *key)
{
    worker_submit(writer->worker, key);
}

const char *
profile_writer_error(const struct profile_writer *writer)
{
    const struct dict_entry *first = dict_first(&writer->errors);
    return first ? first->value : NULL;
}

const char *
profile_watch_error(const struct informer *informer)
{
    int status = informer ? informer_error_status(informer) : 0;
    return status && status != 401 ? informer_error(informer) : NULL;
}
