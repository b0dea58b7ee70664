#include "agent/daemon/node-reporter.h"

#include <stdlib.h>
#include <string.h>

#include "agent/consul/client.h"
#include "agent/daemon/report.h"
#include "agent/kube/informer.h"
#include "agent/lease/leases.h"
#include "agent/net/file.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/queue.h"
#include "agent/runtime/timer.h"
#include "agent/settings/config.h"
#include "agent/settings/keys.h"
#include "k8s/fleet/node-report.h"
#include "k8s/json/js.h"

#define LOOK_INTERVAL SECONDS(2)
#define FIRST_LOOK_INTERVAL 250
#define RETRY_INTERVAL SECONDS(5)
#define SWEEP_INTERVAL SECONDS(60)
#define LONGEST_FALSEHOOD SECONDS(30)
#define SHUTDOWN_DEADLINE SECONDS(1)

/* The queue's keys are the names of reports: ours to write, and others to remove if orphaned. */
struct node_reporter {
    struct agent *agent;
    struct component *component;
    struct informer *reports;
    struct worker *worker;
    struct timer look, sweep;

    char *name;
    bool is_cluster;
    char *pod_ns; /* NULL outside a pod. */

    /* Of the Consul token that has this hash. */
    char *token_hash, *token_expires;
    struct calls token_call;

    bool paced;
    struct report_pacer pacer;
    json_object *due; /* The status to write, or NULL. */

    /* Our last write.  An older CRD prunes fields, which must not look like a change. */
    json_object *sent;
    char *sent_version;

    int64_t true_at; /* When the stored report was last no better than the truth. */

    bool stopping;
    struct timer stopped; /* Calls whoever waits for that. */
};

/* The content. */

bool
node_reporter_publishes(const struct key *key)
{
    size_t start = offsetof(struct settings, sync);
    return !key->secret &&
           ((key->offset >= start && key->offset < start + sizeof(struct sync_options)) ||
            str_starts(key->name, "sync.") || str_starts(key->name, "rollouts.") ||
            str_starts(key->name, "routes.") || str_starts(key->name, "import."));
}

static void
on_token(void *aux, const struct http_reply *reply, const char *error UNUSED)
{
    struct node_reporter *reporter = aux;
    AUTO_JSON json_object *token = js_parse(reply->body, reply->length, NULL);
    int64_t when;
    bool expires = scalar_time(js_string(token, "ExpirationTime"), &when);
    xreplace(&reporter->token_expires, expires ? scalar_format_time(when) : NULL);
    if (!reply->status || reply->status >= 500) {
        xreplace(&reporter->token_hash, NULL); /* The next look asks again. */
    }
}

/* A token from a login is renewed, so its expiry is nobody's concern. */
static void
follow_token(struct node_reporter *reporter)
{
    const struct job_context *context = &reporter->agent->context;
    const char *hash = consul_client_token_hash(context->consul);
    if (str_empty(context->settings->consul.auth_method) && consul_client_ready(context->consul) &&
        !str_eq(hash, reporter->token_hash) && !calls_busy(&reporter->token_call)) {
        xreplace(&reporter->token_hash, xstrdup_or_null(hash));
        consul_send(context->consul, &reporter->token_call,
                    &(struct consul_request){.path = "/v1/acl/token/self"}, on_token, reporter);
    }
}

static json_object *
compose(const struct node_reporter *reporter)
{
    const struct job_context *context = &reporter->agent->context;
    AUTO_JSON json_object *agent_status = report_status(reporter->agent);
    AUTO_JSON json_object *leases = leases_to_json(context->leases);
    json_object *status = node_report_compose(agent_status, leases);
    js_set_bool(status, "inPod", reporter->pod_ns != NULL);
    js_set_nonempty(status, "namespace", reporter->pod_ns);
    if (reporter->pod_ns && reporter->is_cluster) {
        js_set_format(status, "pod", "%s/%s", reporter->pod_ns, reporter->name);
    }

    if (reporter->stopping) {
        node_report_mark_stopped(status);
    }

    json_object *consul = js_ensure_object(status, "consul");
    struct consul_version version = consul_client_version(context->consul);
    AUTO_FREE char *version_text = version.major ? consul_version_format(version) : NULL;
    js_set_nonempty(consul, "node", consul_client_node_name(context->consul));
    js_set_nonempty(consul, "version", version_text);
    js_set_nonempty(consul, "tokenExpires", reporter->token_expires);

    json_object *settings = js_ensure_object(status, "settings");
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        const char *value = config_value(context->config, key->name);
        if (node_reporter_publishes(key) && !str_eq(value, key->initial)) {
            js_set_string(settings, key->name, value);
        }
    }
    return status;
}

/* Writing ours. */

static json_object *
stored(const struct node_reporter *reporter, const char *name)
{
    return (json_object *) informer_get(reporter->reports, NULL, name);
}

static bool
is_followed(const struct node_reporter *reporter)
{
    return informer_listed(reporter->reports) &&
           informer_freshness(reporter->reports) == FRESHNESS_CURRENT;
}

/* Whatever overtook a write reaches the cache, and the next look decides again. */
static void
finish(struct work_item *item, const struct kube_reply *reply)
{
    if (reply->outcome == OUTCOME_CONFLICT && !stored(item->aux, item->key)) {
        work_fail(item, OUTCOME_REFUSED, RETRY_INTERVAL, "another agent has the name %s",
                  item->key);
    } else if (!reply->error || reply->outcome == OUTCOME_CONFLICT || reply->absent) {
        work_finish(item, WORK_DONE);
    } else {
        work_fail(item, reply->outcome, MAX(reply->retry_after, RETRY_INTERVAL),
                  "cannot write NodeReport %s: %s", item->key, reply->error);
    }
}

static void
on_written(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    struct node_reporter *reporter = item->aux;
    if (!reply->error) {
        json_object_put(reporter->sent);
        reporter->sent = json_object_get(item->data);
        xreplace(&reporter->sent_version,
                 xstrdup_or_null(js_string(reply->body, "metadata.resourceVersion")));
        if (js_bool(item->data, "stopped", false) && timer_is_set(&reporter->stopped)) {
            timer_set(&reporter->stopped, 0);
        }
    }
    finish(item, reply);
}

static void
send_report(struct work_item *item, const char *node_uid)
{
    struct node_reporter *reporter = item->aux;
    json_object *old = stored(reporter, reporter->name);
    AUTO_JSON json_object *body =
        node_report_object(old, reporter->name, node_uid, item->data, clock_wall());
    struct kube_request request = {.method = old ? "PUT" : "POST",
                                   .kind = &kube_node_reports,
                                   .name = old ? reporter->name : NULL,
                                   .body = body,
                                   .uncounted = true};
    report_pacer_wrote(&reporter->pacer, clock_now());
    kube_send(reporter->agent->context.kube, &item->calls, &request, on_written, item);
}

static void
on_node(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    if (reply->absent) {
        /* Its report has gone with it, and nothing would collect another. */
        work_fail(item, OUTCOME_REFUSED, 0, "no Node is named as node.name");
    } else if (!reply->error || reply->outcome == OUTCOME_FORBIDDEN) {
        send_report(item, js_string(reply->body, "metadata.uid"));
    } else {
        finish(item, reply);
    }
}

static void
read_node(struct work_item *item)
{
    const struct node_reporter *reporter = item->aux;
    kube_get(reporter->agent->context.kube, &item->calls, &kube_nodes, NULL, item->key, on_node,
             item);
}

static void
on_review(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    json_object *extra = js_object(reply->body, "status.userInfo.extra");
    json_object *name = js_at(js_field(extra, "authentication.kubernetes.io/node-name"), 0);
    json_object *uid = js_at(js_field(extra, "authentication.kubernetes.io/node-uid"), 0);
    if (js_is(name, "", item->key) && js_string(uid, "")) {
        send_report(item, js_string(uid, ""));
    } else {
        read_node(item);
    }
}

/* The role node has no right to Nodes, but a pod's token names its own. */
static void
review_token(struct work_item *item)
{
    static const struct kube_kind reviews = {"authentication.k8s.io/v1", "SelfSubjectReview",
                                             "selfsubjectreviews"};
    const struct node_reporter *reporter = item->aux;
    AUTO_JSON json_object *body = json_object_new_object();
    struct kube_request request = {
        .method = "POST", .kind = &reviews, .body = body, .uncounted = true};
    kube_send(reporter->agent->context.kube, &item->calls, &request, on_review, item);
}

static void
write_ours(struct node_reporter *reporter, struct work_item *item)
{
    item->data = json_object_get(reporter->due);
    item->release = js_destroy;
    if (!reporter->due) {
        work_finish(item, WORK_DONE);
    } else if (reporter->is_cluster ||
               js_length(js_array(stored(reporter, item->key), "metadata.ownerReferences"))) {
        send_report(item, NULL);
    } else if (reporter->agent->context.settings->role == AGENT_ROLE_NODE) {
        review_token(item);
    } else {
        read_node(item);
    }
}

/* Removing those of the cluster agents that are gone: a pod cannot own a cluster-scoped object. */

static void
on_removed(void *aux, const struct kube_reply *reply UNUSED)
{
    work_finish(aux, WORK_DONE); /* The next sweep tries again. */
}

static void
on_pod(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    const struct node_reporter *reporter = item->aux;
    if (!reply->absent) {
        work_finish(item, WORK_DONE);
        return;
    }
    struct kube_request request = {
        .method = "DELETE", .kind = &kube_node_reports, .name = item->key, .uncounted = true};
    kube_send(reporter->agent->context.kube, &item->calls, &request, on_removed, item);
}

static void
remove_if_orphaned(const struct node_reporter *reporter, struct work_item *item)
{
    const char *pod = js_string(stored(reporter, item->key), "status.pod");
    const char *slash = pod ? strchr(pod, '/') : NULL;
    if (!slash) {
        work_finish(item, WORK_DONE);
        return;
    }
    AUTO_FREE char *ns = xmemdup0(pod, (size_t) (slash - pod));
    kube_get(reporter->agent->context.kube, &item->calls, &kube_pods, ns, slash + 1, on_pod, item);
}

static void
sweep(void *aux)
{
    struct node_reporter *reporter = aux;
    DICT_FOR_EACH (entry, informer_objects(reporter->reports)) {
        if (!str_eq(entry->key, reporter->name)) {
            worker_revisit(reporter->worker, entry->key);
        }
    }
    timer_set(&reporter->sweep, SWEEP_INTERVAL);
}

static void
run(struct work_item *item)
{
    struct node_reporter *reporter = item->aux;
    if (!is_followed(reporter)) {
        work_finish(item, WORK_DONE);
    } else if (str_eq(item->key, reporter->name)) {
        write_ours(reporter, item);
    } else {
        remove_if_orphaned(reporter, item);
    }
}

/* Looking. */

static void
show_state(void *aux)
{
    const struct node_reporter *reporter = aux;
    struct cache_state cache = CACHE_STATE_CURRENT;
    informer_add_state(reporter->reports, &cache);
    const char *error =
        str_or(cache.error, worker_key_error(reporter->worker, reporter->name).message);
    if (informer_missing(reporter->reports)) {
        component_set(reporter->component, COMPONENT_IDLE, "the NodeReport CRD is missing");
    } else if (cache.unreachable) {
        component_set(reporter->component, COMPONENT_STARTING, "waiting for Kubernetes");
    } else if (cache.outcome == OUTCOME_FORBIDDEN) {
        component_set(reporter->component, COMPONENT_IDLE, "no right to list nodereports");
    } else if (error) {
        component_set(reporter->component, COMPONENT_IDLE, "%s", error);
    } else if (stored(reporter, reporter->name)) {
        component_set(reporter->component, COMPONENT_OK, "its NodeReport is kept");
    }
}

static void
start_pacing(struct node_reporter *reporter, json_object *report)
{
    int64_t changed;
    bool dated = scalar_time(js_string(report, "status.changed"), &changed);
    report_pacer_init(&reporter->pacer, clock_now(), dated ? clock_wall() - changed : NEVER);
    reporter->paced = true;
    if (reporter->is_cluster) {
        timer_set(&reporter->sweep, 0);
    }
}

/* An agent that is cut off from Kubernetes cannot say so in its report, but its kubelet can. */
static void
check_truth(struct node_reporter *reporter)
{
    struct agent *agent = reporter->agent;
    bool says_healthy = js_bool(stored(reporter, reporter->name), "status.healthy", false);
    int64_t now = clock_now();
    if (!says_healthy || health_is_good(agent->context.health)) {
        reporter->true_at = now;
    }
    agent->report_is_false = now - reporter->true_at >= LONGEST_FALSEHOOD;
    if (says_healthy) {
        timer_set(&reporter->look, LOOK_INTERVAL);
    }
}

static void
look(void *aux)
{
    struct node_reporter *reporter = aux;
    json_object_put(STEAL(reporter->due));
    show_state(reporter);
    check_truth(reporter);
    if (!is_followed(reporter)) {
        return;
    }
    json_object *report = stored(reporter, reporter->name);
    if (!reporter->paced) {
        start_pacing(reporter, report);
    }

    if (reporter->stopping) {
        if (!js_bool(reporter->sent, "stopped", false)) {
            reporter->due = compose(reporter);
            worker_revisit(reporter->worker, reporter->name);
        }
        return;
    }
    follow_token(reporter);

    bool is_ours = report && js_is(report, "metadata.resourceVersion", reporter->sent_version);
    AUTO_JSON json_object *status = compose(reporter);
    bool incomplete = !reporter->pacer.settled && calls_busy(&reporter->token_call);
    if (!incomplete &&
        report_pacer_due(&reporter->pacer, status,
                         is_ours ? reporter->sent : js_object(report, "status"), clock_now())) {
        reporter->due = STEAL(status);
        worker_revisit(reporter->worker, reporter->name);
    }
    timer_set(&reporter->look, reporter->pacer.settled ? LOOK_INTERVAL : FIRST_LOOK_INTERVAL);
}

static void
look_soon(void *aux)
{
    struct node_reporter *reporter = aux;
    timer_within(&reporter->look, 0);
}

static void
on_report(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now UNUSED)
{
    look_soon(aux);
}

static char *
find_namespace(const struct settings *settings)
{
    AUTO_FREE char *path = xasprintf("%s/namespace", settings->kubernetes.service_account_dir);
    char *ns = NULL;
    free(file_read_secret(path, &ns));
    return ns;
}

struct node_reporter *
node_reporter_create(struct agent *agent)
{
    const struct job_context *context = &agent->context;
    struct node_reporter *reporter = xcalloc(1, sizeof *reporter);
    reporter->agent = agent;
    reporter->true_at = clock_now();
    reporter->component = health_add(context->health, "report");
    reporter->name = xstrdup(context->settings->node_name);
    reporter->is_cluster = context->settings->role == AGENT_ROLE_CLUSTER;
    reporter->pod_ns = find_namespace(context->settings);
    timer_init(&reporter->look, context->loop, look, reporter);
    timer_init(&reporter->sweep, context->loop, sweep, reporter);

    /* A dry run is among the things that the cluster most needs to be told of. */
    struct worker_spec worker = {.job = "report",
                                 .despite_dry_run = true,
                                 .run = run,
                                 .errors_changed = show_state,
                                 .aux = reporter};
    reporter->worker = worker_create(context->queue, &worker);

    struct informer_spec reports = {
        .kind = &kube_node_reports,
        .name = reporter->is_cluster ? NULL : reporter->name,
        .label_selector = reporter->is_cluster ? NODE_REPORT_ROLE_LABEL "=cluster" : NULL,
        .optional = true,
        .quiet = true,
        .changed = on_report,
        .state_changed = look_soon,
        .aux = reporter,
    };
    reporter->reports = informer_create(context->kube, &reports);
    return reporter;
}

void
node_reporter_shut_down(struct node_reporter *reporter, void (*done)(void *aux), void *aux)
{
    reporter->stopping =
        !reporter->pod_ns && is_followed(reporter) && stored(reporter, reporter->name);
    timer_init(&reporter->stopped, reporter->agent->context.loop, done, aux);
    timer_set(&reporter->stopped, reporter->stopping ? SHUTDOWN_DEADLINE : 0);
    if (reporter->stopping) {
        look_soon(reporter);
    }
}

void
node_reporter_destroy(struct node_reporter *reporter)
{
    if (reporter) {
        timer_stop(&reporter->look);
        timer_stop(&reporter->sweep);
        timer_stop(&reporter->stopped);
        worker_destroy(reporter->worker);
        informer_destroy(reporter->reports);
        json_object_put(reporter->due);
        json_object_put(reporter->sent);
        calls_cancel(&reporter->token_call);
        free(reporter->token_hash);
        free(reporter->token_expires);
        free(reporter->sent_version);
        free(reporter->name);
        free(reporter->pod_ns);
        free(reporter);
    }
}
