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

struct sender {
    struct sender_spec spec;
    struct kube *kube;
    struct writer *writer;
    struct dict errors; /* By key. */
};

/* Takes over 'error', which may be NULL. */
static void
set_error(struct sender *sender, const char *key, char *error)
{
    AUTO_FREE char *old =
        error ? dict_put(&sender->errors, key, error) : dict_remove(&sender->errors, key);
    if (!str_eq(old, error)) {
        sender->spec.error_changed(sender->spec.aux);
    }
}

static void
on_reply(void *aux, const struct kube_reply *reply)
{
    struct write *write = aux;
    struct sender *sender = write->aux;
    bool overtaken = !reply->error || reply->status == 409 || reply->absent;
    sender->spec.end(sender->spec.aux, write->key, overtaken);

    /* An unreachable or busy server is the Kubernetes component's news, and a CRD that has just
     * gone is the watch's. */
    int status = reply->status;
    bool ours = !overtaken && status >= 400 && status != 401 && status != 404 && status != 429;
    set_error(sender, write->key,
              ours ? xasprintf("cannot write %s: %s", (char *) write->data, reply->error) : NULL);

    if (!reply->error) {
        write_accepted(write);
    }
    if (overtaken) {
        write_finish(write, WRITE_DONE);
    } else if (ours && status < 500) {
        write_finish(write, WRITE_REFUSED);
    } else {
        write_retry_after(write, reply->retry_after);
    }
}

static void
run(struct write *write)
{
    struct sender *sender = write->aux;
    if (!write_allowed(write)) {
        write_finish(write, WRITE_FAILED); /* If the lease is really lost, the sender goes. */
        return;
    }
    AUTO_PROFILE_REQUEST struct profile_request request = {0};
    if (!sender->spec.begin(sender->spec.aux, write->key, &request)) {
        set_error(sender, write->key, NULL);
        write_finish(write, WRITE_DONE);
        return;
    }

    write->data = xasprintf("%s %s", profile_kind_name(request.kind), request.name);
    write->release = free;
    struct kube_request call = {
        .method = request.method,
        .kind = &profile_kinds[request.kind],
        .name = str_eq(request.method, "POST") ? NULL : request.name,
        .subresource = request.subresource,
        .body = request.body,
        .content_type = str_eq(request.method, "PATCH") ? "application/json-patch+json" : NULL,
    };
    kube_send(sender->kube, &write->calls, &call, on_reply, write);
}

static bool
allowed(void *aux, const char *key)
{
    const struct sender *sender = aux;
    return !sender->spec.allowed || sender->spec.allowed(sender->spec.aux, key);
}

struct sender *
sender_create(struct agent *agent, const struct sender_spec *spec)
{
    struct sender *sender = xmalloc(sizeof *sender);
    *sender = (struct sender){.spec = *spec, .kube = agent->kube};
    struct writer_spec writer = {
        .job = "profiles",
        .concurrency = spec->concurrency,
        .despite_dry_run = true,
        .run = run,
        .allowed = allowed,
        .aux = sender,
    };
    sender->writer = writer_create(agent->queue, &writer);
    return sender;
}

void
sender_destroy(struct sender *sender)
{
    if (sender) {
        writer_destroy(sender->writer);
        dict_clear(&sender->errors, free);
        free(sender);
    }
}

void
sender_submit(struct sender *sender, const char *key)
{
    writer_submit(sender->writer, key);
}

const char *
sender_error(const struct sender *sender)
{
    const struct dict_entry *first = dict_first(&sender->errors);
    return first ? first->value : NULL;
}

const char *
profile_watch_error(const struct informer *informer)
{
    int status = informer ? informer_error_status(informer) : 0;
    return status && status != 401 ? informer_error(informer) : NULL;
}
