#include "consul/catalog/gate.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/objects/endpoints.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

bool
obstacle_is_outage(struct obstacle obstacle)
{
    return obstacle.reason && obstacle.reason != REASON_CONSUL_AGENT_AWAY &&
           obstacle.reason != REASON_CATALOG_FORBIDDEN;
}

bool
gate_is_closed(const struct pod *pod)
{
    return pod->gate.listed && !pod->gate.open && !pod->finished && !pod->meta.deleting;
}

static struct gate_decision
decision(enum gate_state state, enum reason reason, const char *message)
{
    return (struct gate_decision){state, reason, xstrdup(message)};
}

static struct gate_decision
failing_check(const char *name, const char *subject)
{
    AUTO_FREE char *quoted = str_quote(name);
    return (struct gate_decision){
        GATE_WAITING, REASON_CHECK_NOT_PASSING,
        xasprintf("Consul's check %s on %s is not passing", quoted, subject)};
}

/* Whoever writes a slice may well follow the pod's Ready, and so wait for us. */
static bool
waits_for_slice(const struct sync_world *world, const struct instance *instance)
{
    AUTO_ENDPOINTS struct endpoints endpoints =
        endpoints_of(world->cache, world_pod_of(world, instance));
    const struct endpoint *endpoint = endpoints_find(&endpoints, instance->service);
    return endpoint && !endpoint->service->selector.count && !endpoint->ready;
}

/* Its reason is REASON_NONE if clients find the instance.  'sliced' is its waits_for_slice(). */
static struct gate_decision
judge_instance(const struct comparison *comparison, const struct instance *instance, bool sliced)
{
    const struct node_copy *catalog = comparison->catalog;
    struct check_summary checks = node_copy_checks(catalog, instance->id);
    struct difference difference = difference_of(comparison, instance->id);

    /* The two queries are answered apart, and each of our instances has a check. */
    if (!difference.kind && !checks.count) {
        difference.kind = DIFFERENCE_MISSING;
    }
    if (difference.kind && difference.kind != DIFFERENCE_DEFINITION) {
        return (struct gate_decision){GATE_WAITING, REASON_NOT_IN_CATALOG,
                                      difference_describe(difference)};
    }

    if (sliced && !instance->destination) {
        return (struct gate_decision){0};
    }

    /* An alias repeats the checks of its service, and of the node. */
    bool excused = sliced || node_copy_checks(catalog, "").maintenance ||
                   node_copy_checks(catalog, instance->destination).maintenance;
    const char *failing = str_or(checks.failing, excused ? NULL : checks.failing_alias);
    return failing ? failing_check(failing, instance->id) : (struct gate_decision){0};
}

static struct gate_decision
judge_catalog(const struct gate_input *input)
{
    const struct comparison *comparison = input->comparison;
    size_t found = 0;
    bool any_sliced = false;
    if (comparison && input->verdict.kind == VERDICT_REGISTERED) {
        struct check_summary node = node_copy_checks(comparison->catalog, "");
        if (node.failing || node.failing_alias) {
            return failing_check(str_or(node.failing, node.failing_alias), "the node");
        }
        for (const struct instance *instance =
                 instance_table_of_pod(comparison->agent.table, input->pod->meta.key);
             instance; instance = instance->next_of_pod) {
            if (instance_is_present(instance) && instance->state != INSTANCE_LEAVING &&
                world_pod_of(&comparison->agent, instance)) {
                bool sliced = waits_for_slice(&comparison->agent, instance);
                struct gate_decision held = judge_instance(comparison, instance, sliced);
                if (held.reason) {
                    return held;
                }
                found++;
                any_sliced |= sliced;
            }
        }
    }
    const char *where = any_sliced
                            ? "the catalog has the pod, but its check follows an EndpointSlice "
                              "that says it is not ready"
                            : "Consul's clients can find the pod";
    return found ? decision(GATE_OPEN, REASON_REGISTERED, where)
                 : decision(GATE_WAITING, REASON_NOT_IN_CATALOG,
                            "meshlet has yet to register the pod, and to see it in the catalog");
}

struct gate_decision
gate_decide(const struct gate_input *input)
{
    const struct pod_verdict *verdict = &input->verdict;
    bool ready = input->pod->ready_but_for_gate;
    if (verdict->kind == VERDICT_UNWANTED) {
        return (struct gate_decision){
            GATE_OPEN, REASON_NOT_TO_BE_REGISTERED,
            xasprintf("meshlet does not register the pod: %s", verdict->message)};
    }

    /* Even if the copy shows the pod.  Its predecessor's end would not reach the clients. */
    if (input->obstacle.reason && ready) {
        return decision(GATE_OBSTRUCTED, input->obstacle.reason, input->obstacle.message);
    }
    if (verdict->kind == VERDICT_BLOCKED) {
        return decision(GATE_BLOCKED, verdict->reason, verdict->message);
    }
    return ready ? judge_catalog(input)
                 : decision(GATE_UNREADY, REASON_POD_NOT_READY,
                            "the pod's containers, or its other gates, are not ready");
}

void
gate_decision_clear(struct gate_decision *decision)
{
    xreplace(&decision->message, NULL);
}

json_object *
gate_patch(const struct pod *pod, const struct gate_decision *decision, int64_t wall)
{
    bool open = decision->state == GATE_OPEN;
    if (pod->gate.open || (!open && str_eq(pod->gate.reason, reason_name(decision->reason)) &&
                           str_eq(pod->gate.message, decision->message))) {
        return NULL;
    }

    json_object *patch = json_object_new_object();
    json_object *metadata = js_ensure_object(patch, "metadata");
    js_set_string(metadata, "uid", pod->meta.uid);
    if (!open) {
        /* Our cache may not yet show that the gate has opened. */
        js_set_string(metadata, "resourceVersion", pod->meta.version);
    }

    AUTO_FREE char *time = scalar_format_time(open || !pod->gate.since ? wall : pod->gate.since);
    json_object *condition =
        js_append_object(js_ensure_array(js_ensure_object(patch, "status"), "conditions"));
    js_set_string(condition, "type", GATE_CONDITION);
    js_set_string(condition, "status", open ? "True" : "False");
    js_set_string(condition, "reason", reason_name(decision->reason));
    js_set_string(condition, "message", decision->message);
    js_set_string(condition, "lastTransitionTime", time);
    return patch;
}
