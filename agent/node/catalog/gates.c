#include "agent/node/catalog/gates.h"

#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/node/catalog/node-watch.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/queue.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"

#define NAME "gate"
#define STRATEGIC_MERGE_PATCH "application/strategic-merge-patch+json"
#define CONCURRENT_WRITES 4
#define SETTLE SECONDS(1) /* Before a False is written, and between two. */

/* Consul first runs a proxy's listener check at any time within 10 s. */
#define USUAL_WAIT SECONDS(15)

/* Kept while gate_is_closed(). */
struct closed_gate {
    struct gates *gates;
    char *key, *uid;
    struct timer timer;

    enum gate_state state;
    int64_t since;      /* In that state. */
    int64_t written_at; /* Or first seen. */
    char *overtaken;    /* A version of the pod that is known not to be the latest. */
};

struct gates {
    const struct catalog_sides *sides;
    void (*changed)(void *aux);
    void *aux;
    struct worker *worker;
    struct hook local_hook;
    struct dict closed; /* pod key -> struct closed_gate */
};

static const struct pod *
find_pod(const struct gates *gates, const char *key)
{
    return node_cache_pod(local_cache(gates->sides->context->local), key);
}

/* Returns when there may be more to file, or NEVER. */
static int64_t
file_problems(const struct closed_gate *gate, const struct pod *pod,
              const struct gate_decision *decision, int64_t now)
{
    const struct job_context *context = gate->gates->sides->context;
    const char *refusal = gates_refusal(gate->gates, gate->key);
    int64_t due = gate->state == GATE_OBSTRUCTED ? gate->since + SETTLE
                  : gate->state == GATE_WAITING  ? gate->since + USUAL_WAIT
                                                 : NEVER;

    AUTO_PROBLEMS struct problems problems = {0};
    if (context->settings->dry_run) {
        problems_file(&problems, pod_ref(pod), REASON_GATE_DRY_RUN,
                      "its readiness gate stays closed, since sync.dry_run is on");
    } else if (refusal) {
        problems_file(&problems, pod_ref(pod), REASON_GATE_REFUSED,
                      "its readiness gate stays closed: %s", refusal);
    } else if (now >= due) {
        problems_file(&problems, pod_ref(pod), decision->reason,
                      "its readiness gate stays closed: %s", decision->message);
    }
    problem_set_set(context->problem_set, NAME, gate->key, &problems);
    return now < due ? due : NEVER;
}

/* NULL if there is nothing to write, or a watch is about to bring a newer pod. */
static json_object *
next_patch(const struct closed_gate *gate, const struct pod *pod,
           const struct gate_decision *decision)
{
    return str_eq(gate->overtaken, pod->meta.version) && decision->state == gate->state
               ? NULL
               : gate_patch(pod, decision, clock_wall());
}

static void
review(void *aux)
{
    struct closed_gate *gate = aux;
    struct gates *gates = gate->gates;
    const struct pod *pod = find_pod(gates, gate->key);
    AUTO_GATE_DECISION struct gate_decision decision = catalog_sides_gate(gates->sides, pod);
    int64_t now = clock_now();
    bool opens = decision.state == GATE_OPEN && gate->state != GATE_OPEN;
    if (decision.state != gate->state) {
        gate->state = decision.state;
        gate->since = now;
        xreplace(&gate->overtaken, NULL);
        gates->changed(gates->aux);
    }

    if (decision.state == GATE_WAITING && now < gate->since + SETTLE) {
        node_watch_hurry(gates->sides->watch);
    }

    int64_t wake = file_problems(gate, pod, &decision, now);
    int64_t due = gate->state == GATE_OPEN ? now : MAX(gate->written_at, gate->since) + SETTLE;
    AUTO_JSON json_object *patch = next_patch(gate, pod, &decision);
    if (patch && opens) {
        worker_submit_urgent(gates->worker, gate->key);
    } else if (patch && now >= due) {
        worker_revisit(gates->worker, gate->key);
    } else if (patch) {
        wake = MIN(wake, due);
    }
    if (wake != NEVER) {
        timer_within(&gate->timer, wake - now);
    }
}

/* One write in flight. */
struct gate_write {
    char *version;
    enum gate_state state;
};

static void
gate_write_destroy(void *data)
{
    struct gate_write *write = data;
    free(write->version);
    free(write);
}

static void
on_reply(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    const struct gates *gates = item->aux;
    struct gate_write *write = item->data;
    struct closed_gate *gate = dict_get(&gates->closed, item->key);
    if (reply->error && reply->outcome != OUTCOME_CONFLICT && reply->outcome != OUTCOME_ABSENT) {
        work_fail(item, reply->outcome, reply->retry_after, "cannot patch pods/status: %s",
                  reply->error);
        return;
    }

    if (!reply->error) {
        work_accepted(item);
    }
    if (gate && gate->state == write->state) {
        xreplace(&gate->overtaken, STEAL(write->version));
    }
    work_finish(item, WORK_DONE);
}

static void
run(struct work_item *item)
{
    const struct gates *gates = item->aux;
    struct closed_gate *gate = dict_get(&gates->closed, item->key);
    if (!gate || !work_allowed(item)) {
        work_finish(item, WORK_DONE);
        return;
    }
    const struct pod *pod = find_pod(gates, item->key);
    AUTO_GATE_DECISION struct gate_decision decision = catalog_sides_gate(gates->sides, pod);
    AUTO_JSON json_object *patch = next_patch(gate, pod, &decision);
    if (!patch) {
        work_finish(item, WORK_DONE);
        return;
    }

    log_debug("pod %s: its gate is %s: %s", item->key,
              decision.state == GATE_OPEN ? "open" : "closed", decision.message);
    gate->written_at = clock_now();
    struct gate_write *write = xmalloc(sizeof *write);
    *write = (struct gate_write){xstrdup(pod->meta.version), decision.state};
    item->data = write;
    item->release = gate_write_destroy;
    struct kube_request request = {
        .method = "PATCH",
        .kind = &kube_pods,
        .ns = pod->meta.ns,
        .name = pod->meta.name,
        .subresource = "status",
        .body = patch,
        .content_type = STRATEGIC_MERGE_PATCH,
    };
    kube_send(gates->sides->context->kube, &item->calls, &request, on_reply, item);
}

static void
closed_gate_destroy(void *value)
{
    struct closed_gate *gate = value;
    timer_stop(&gate->timer);
    free(gate->key);
    free(gate->uid);
    free(gate->overtaken);
    free(gate);
}

/* Keeps 'closed' in step with the cache, so that each of its entries has its pod. */
static void
on_local(void *aux, const void *local_event)
{
    struct gates *gates = aux;
    const struct local_event *event = local_event;
    if (event->type != LOCAL_POD) {
        gates_touch(gates, NULL);
        return;
    }
    const struct pod *pod = event->now;
    const char *key = ((const struct pod *) (pod ? pod : event->old))->meta.key;
    struct closed_gate *gate = dict_get(&gates->closed, key);
    bool closed = pod && gate_is_closed(pod);
    if (gate && (!closed || !str_eq(gate->uid, pod->meta.uid))) {
        /* The watch can show our write before its reply has come. */
        if (!pod || !pod->gate.open || gates_refusal(gates, key)) {
            worker_cancel(gates->worker, key);
        }
        problem_set_set(gates->sides->context->problem_set, NAME, key, NULL);
        closed_gate_destroy(dict_remove(&gates->closed, key));
        gates->changed(gates->aux);
    }

    if (closed && !dict_has(&gates->closed, key)) {
        gate = xmalloc(sizeof *gate);
        *gate = (struct closed_gate){.gates = gates,
                                     .key = xstrdup(key),
                                     .uid = xstrdup(pod->meta.uid),
                                     .state = GATE_UNREADY,
                                     .since = clock_now()};
        timer_init(&gate->timer, gates->sides->context->loop, review, gate);
        dict_put(&gates->closed, key, gate);
    }
    gates_touch(gates, key);
}

void
gates_touch(struct gates *gates, const char *pod_key)
{
    if (!pod_key) {
        DICT_FOR_EACH (entry, &gates->closed) {
            timer_within(&((struct closed_gate *) entry->value)->timer, 0);
        }
    } else if (dict_has(&gates->closed, pod_key)) {
        timer_within(&((struct closed_gate *) dict_get(&gates->closed, pod_key))->timer, 0);
    }
}

static void
on_errors(void *aux)
{
    struct gates *gates = aux;
    gates_touch(gates, NULL);
    gates->changed(gates->aux);
}

struct gates *
gates_create(const struct catalog_sides *sides, void (*changed)(void *aux), void *aux)
{
    struct gates *gates = xmalloc(sizeof *gates);
    *gates = (struct gates){.sides = sides, .changed = changed, .aux = aux};
    struct worker_spec spec = {.job = NAME,
                               .concurrency = CONCURRENT_WRITES,
                               .run = run,
                               .errors_changed = on_errors,
                               .aux = gates};
    gates->worker = worker_create(sides->context->queue, &spec);
    hook_add(&gates->local_hook, local_hooks(sides->context->local), on_local, gates);
    return gates;
}

void
gates_destroy(struct gates *gates)
{
    hook_remove(&gates->local_hook);
    worker_destroy(gates->worker);
    dict_clear(&gates->closed, closed_gate_destroy);
    free(gates);
}

size_t
gates_holding(const struct gates *gates)
{
    size_t count = 0;
    DICT_FOR_EACH (entry, &gates->closed) {
        count += find_pod(gates, entry->key)->ready_but_for_gate;
    }
    return count;
}

int64_t
gates_waiting_since(const struct gates *gates)
{
    int64_t since = NEVER;
    DICT_FOR_EACH (entry, &gates->closed) {
        const struct closed_gate *gate = entry->value;
        if (gate->state == GATE_WAITING || gate->state == GATE_OBSTRUCTED) {
            since = MIN(since, gate->since);
        }
    }
    return since;
}

const char *
gates_refusal(const struct gates *gates, const char *pod_key)
{
    if (!pod_key) {
        return str_or(worker_error(gates->worker, OUTCOME_FORBIDDEN),
                      worker_error(gates->worker, OUTCOME_REFUSED));
    }
    struct work_error error = worker_key_error(gates->worker, pod_key);
    return outcome_is_final(error.outcome) ? error.message : NULL;
}
