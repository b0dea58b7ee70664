#include "agent/node/catalog/leftovers.h"

#include <stdlib.h>
#include <string.h>

#include "agent/consul/client.h"
#include "agent/kube/local-watches.h"
#include "agent/node/catalog/node-watch.h"
#include "agent/runtime/log.h"
#include "agent/runtime/queue.h"
#include "consul/api/outcome.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define NAME "catalog"
#define CONCURRENT_WRITES 2

struct leftovers {
    const struct catalog_sides *sides;
    struct worker *worker; /* By instance ID. */
};

/* Returns the leftover if, by all that we know now, it should go; else NULL. */
static const struct instance *
find_removable(const struct leftovers *leftovers, const char *id)
{
    const struct catalog_sides *sides = leftovers->sides;
    struct comparison comparison;
    if (!catalog_sides_compare(sides, &comparison)) {
        return NULL;
    }
    struct difference difference = difference_of(&comparison, id);
    if (difference.kind != DIFFERENCE_LEFTOVER) {
        return NULL;
    }

    /* A terminating pod is never registered again, so nothing else would turn it critical. */
    const struct pod *pod = world_pod_of(&comparison.agent, difference.instance);
    const struct instance *known = instance_table_get(comparison.agent.table, id);
    if (pod && pod->meta.deleting && (!known || instance_is_of(known, pod))) {
        return difference.instance;
    }

    /* Any other ID in the table is about to be registered, and a removal could overtake that. */
    return !known && (!pod || catalog_sides_settled(sides, pod)) ? difference.instance : NULL;
}

static void
fail(struct work_item *item, enum outcome outcome, int64_t retry_after, const char *error)
{
    const struct leftovers *leftovers = item->aux;
    const struct instance *instance = find_removable(leftovers, item->key);
    if (instance && outcome_is_final(outcome)) {
        AUTO_PROBLEMS struct problems problems = {0};
        struct object_ref pod = {"v1", "Pod", instance->pod_ns, instance->pod_name, NULL};
        problems_file(&problems, pod, REASON_LEFT_IN_CATALOG,
                      "Consul's catalog still has %s of service %s, and it cannot be removed: %s",
                      instance->id, str_or(instance->definition->name, "?"), error);
        problem_set_set(leftovers->sides->context->problem_set, NAME, item->key, &problems);
    }
    work_fail(item, outcome, retry_after, "%s", error);
}

static void
on_removed(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    const struct leftovers *leftovers = item->aux;

    /* With ACLs, that is how the servers say that it has gone already. */
    if (error && !strstr(error, "Unknown service")) {
        fail(item, consul_outcome(reply->status, error), reply->retry_after, error);
        return;
    }
    if (!error) {
        work_accepted(item);
        log_info("removed %s, which only Consul's catalog still had", item->key);
    }
    node_watch_forget(leftovers->sides->watch, item->key);
    work_finish(item, WORK_DONE);
}

static void
send_removal(struct work_item *item, const struct instance *instance)
{
    const struct catalog_sides *sides = ((const struct leftovers *) item->aux)->sides;

    /* An instance's ID is never empty, which here would mean the whole node. */
    AUTO_JSON json_object *body = json_object_new_object();
    js_set_string(body, "Node", node_watch_name(sides->watch));
    js_set_string(body, "ServiceID", instance->id);
    js_set_nonempty(body, "Namespace", instance->definition->consul_ns);
    struct consul_request request = {.method = "PUT",
                                     .path = "/v1/catalog/deregister",
                                     .ns = instance->definition->consul_ns,
                                     .body = body};
    consul_send(sides->context->consul, &item->calls, &request, on_removed, item);
}

/* consul-k8s noted no UID, so only the address tells its pod from a successor. */
static bool
has_ended(const struct instance *instance, json_object *pod)
{
    return js_is(pod, "status.phase", "Succeeded") || js_is(pod, "status.phase", "Failed") ||
           (instance->pod_uid ? !js_is(pod, "metadata.uid", instance->pod_uid)
                              : !js_is(pod, "status.podIP", instance->definition->address));
}

static void
on_pod(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    const struct leftovers *leftovers = item->aux;
    const struct job_context *context = leftovers->sides->context;
    const struct instance *instance = find_removable(leftovers, item->key);
    if (!instance || !work_allowed(item)) {
        work_finish(item, WORK_DONE);
        return;
    }

    json_object *pod = reply->body;
    bool is_pod = js_is(pod, "metadata.name", instance->pod_name);
    const char *cached =
        local_version(context->local, &kube_pods, instance->pod_ns, instance->pod_name);
    if (reply->absent || (is_pod && has_ended(instance, pod)) ||
        (is_pod && cached && js_is(pod, "metadata.resourceVersion", cached))) {
        send_removal(item, instance);
    } else if (reply->error) {
        fail(item, reply->outcome, reply->retry_after, reply->error);
    } else if (is_pod && !js_is(pod, "spec.nodeName", context->settings->node_name)) {
        fail(item, OUTCOME_REFUSED, 0, "its pod runs on another node; check node.name");
    } else {
        fail(item, OUTCOME_RETRY, 0, "our cache is behind");
    }
}

/* A registration that timed out may have been applied since the last list.  The agent would not
 * notice that instance's removal from the catalog before its next full sync. */
static void
on_agent(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    const struct catalog_sides *sides = ((const struct leftovers *) item->aux)->sides;
    const struct instance *instance = find_removable(item->aux, item->key);
    enum outcome outcome = consul_outcome(reply->status, error);
    if (!instance) {
        work_finish(item, WORK_DONE);
    } else if (outcome == OUTCOME_ABSENT) {
        kube_get(sides->context->kube, &item->calls, &kube_pods, instance->pod_ns,
                 instance->pod_name, on_pod, item);
    } else if (error) {
        fail(item, outcome, reply->retry_after, error);
    } else {
        sides->source.list_again(sides->source.aux);
        fail(item, OUTCOME_RETRY, 0, "the Consul agent has it after all");
    }
}

static void
run(struct work_item *item)
{
    const struct leftovers *leftovers = item->aux;
    const struct instance *instance = find_removable(leftovers, item->key);
    if (!instance || !work_allowed(item)) {
        work_finish(item, WORK_DONE);
        return;
    }
    AUTO_TEXT struct text path = {0};
    text_puts(&path, "/v1/agent/service/");
    text_put_url(&path, instance->id);
    struct consul_request request = {.path = path.data, .ns = instance->definition->consul_ns};
    consul_send(leftovers->sides->context->consul, &item->calls, &request, on_agent, item);
}

struct leftovers *
leftovers_create(const struct catalog_sides *sides)
{
    struct leftovers *leftovers = xmalloc(sizeof *leftovers);
    struct worker_spec spec = {
        .job = NAME, .concurrency = CONCURRENT_WRITES, .run = run, .aux = leftovers};
    *leftovers = (struct leftovers){sides, worker_create(sides->context->queue, &spec)};
    return leftovers;
}

void
leftovers_destroy(struct leftovers *leftovers)
{
    worker_destroy(leftovers->worker);
    free(leftovers);
}

void
leftovers_remove(struct leftovers *leftovers, const char *id)
{
    if (find_removable(leftovers, id)) {
        worker_revisit(leftovers->worker, id);
    }
}

void
leftovers_forget(struct leftovers *leftovers, const char *id)
{
    worker_cancel(leftovers->worker, id);
    problem_set_set(leftovers->sides->context->problem_set, NAME, id, NULL);
}
