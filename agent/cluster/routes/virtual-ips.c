#include "agent/cluster/routes/virtual-ips.h"

#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/runtime/offers.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/queue.h"
#include "consul/api/outcome.h"
#include "k8s/json/js.h"

struct virtual_ips {
    const struct job_context *context;
    const struct candidate *candidate;
    const char *job;
    struct worker *worker;
    struct offers offered;
    struct dict wanted; /* Addresses with commas between them, by Consul name. */
};

/* 'cause' is NULL if all is well. */
static void
file_problem(const struct virtual_ips *ips, const char *name, const char *cause)
{
    AUTO_FREE char *key = xasprintf("virtual IPs of %s", name);
    AUTO_PROBLEMS struct problems problems = {0};
    if (cause) {
        struct object_ref ref = {.kind = entry_kind_name(ENTRY_ROUTER), .name = name};
        problems_file(&problems, ref, REASON_CLUSTER_IP_UNKNOWN,
                      "cannot tell Consul its Service's cluster IP: %s", cause);
    }
    problem_set_set(ips->context->problem_set, ips->job, key, &problems);
}

static void
on_reply(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct virtual_ips *ips = item->aux;
    AUTO_JSON json_object *body = error ? NULL : js_parse(reply->body, reply->length, NULL);
    bool is_wanted = dict_has(&ips->wanted, item->key);
    if (consul_outcome(reply->status, error) == OUTCOME_RETRY) {
        work_fail(item, OUTCOME_RETRY, reply->retry_after, "%s", error);
    } else if (is_wanted && !js_bool(body, "Found", false)) {
        const char *cause = str_or(error, "this datacenter does not know the service yet");
        file_problem(ips, item->key, cause);
        work_fail(item, OUTCOME_REFUSED, 0, "%s", cause);
    } else {
        file_problem(ips, item->key, NULL);
        work_finish(item, WORK_DONE);
    }
}

static void
run(struct work_item *item)
{
    struct virtual_ips *ips = item->aux;
    if (!work_allowed(item) || !candidate_leads(ips->candidate)) {
        offers_forget(&ips->offered, item->key);
        work_finish(item, WORK_DONE);
        return;
    }
    AUTO_STRLIST struct strlist addresses = {0};
    strlist_split(&addresses, dict_get(&ips->wanted, item->key), ',');
    AUTO_JSON json_object *body = json_object_new_object();
    js_set_string(body, "Service", item->key);
    js_set(body, "ManualVIPs", js_from_strlist(&addresses));

    const struct sync_options *sync = &ips->context->settings->sync;
    struct consul_request request = {.method = "PUT",
                                     .path = "/v1/internal/service-virtual-ip",
                                     .ns = sync->namespaces ? sync->destination_namespace : NULL,
                                     .body = body};
    consul_send(ips->context->consul, &item->calls, &request, on_reply, item);
}

struct virtual_ips *
virtual_ips_create(const struct job_context *context, const struct candidate *candidate,
                   const char *job)
{
    struct virtual_ips *ips = xmalloc(sizeof *ips);
    *ips = (struct virtual_ips){.context = context, .candidate = candidate, .job = job};
    struct worker_spec spec = {.job = job, .concurrency = 1, .run = run, .aux = ips};
    ips->worker = worker_create(context->queue, &spec);
    return ips;
}

void
virtual_ips_destroy(struct virtual_ips *ips)
{
    if (ips) {
        worker_destroy(ips->worker);
        offers_clear(&ips->offered);
        dict_clear(&ips->wanted, free);
        free(ips);
    }
}

static void
take_back(void *aux, const char *name)
{
    struct virtual_ips *ips = aux;
    free(dict_remove(&ips->wanted, name));
    worker_submit(ips->worker, name);
}

void
virtual_ips_reconcile(struct virtual_ips *ips, struct survey *survey)
{
    DICT_FOR_EACH (item, &survey->plan->parents) {
        const struct plan_parent *parent = item->value;
        const struct entry_progress *progress = survey_parent(survey, parent);
        if (progress->pending || progress->reason) {
            offers_keep(&ips->offered, parent->name);
        } else if (parent->virtual_ips.count) {
            AUTO_FREE char *list = strlist_join(&parent->virtual_ips, ",");
            if (offers_renew(&ips->offered, parent->name, hash_string(HASH_BASIS, list) | 1)) {
                free(dict_put(&ips->wanted, parent->name, STEAL(list)));
                worker_submit(ips->worker, parent->name);
            }
        }
    }
    offers_end_round(&ips->offered, take_back, ips);
}
