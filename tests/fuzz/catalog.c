/* The node's entry in Consul's catalog, and the readiness gates that rest on it.  The input is
 *
 *     {"acls": true, "namespaces": false, "objects": [...],
 *      "replies": [{"services": BODY, "checks": BODY, "readable": true}...]}
 *
 * The Consul agent has what the objects' pods ask for.  Without "readable", what has vanished stays
 * unsettled. */
#include "consul/catalog/findings.h"
#include "consul/sync/planner.h"
#include "k8s/report/explanation.h"
#include "k8s/util/scalar.h"
#include "tests/fuzz/fuzz.h"

static void
describe_checks(struct text *text, const struct node_copy *copy, const char *id)
{
    struct check_summary checks = node_copy_checks(copy, id);
    text_format(text, "%zu %d%d%d %s|%s|%s\n", checks.count, checks.has_own, checks.own_passing,
                checks.maintenance, str_or(checks.failing, ""), str_or(checks.failing_alias, ""),
                str_or(checks.critical, ""));
}

static char *
describe(const struct node_copy *copy)
{
    struct text text = {0};
    describe_checks(&text, copy, "");
    DICT_FOR_EACH (entry, node_copy_listed(copy)) {
        const struct instance *instance = entry->value;
        text_format(&text, "%s %llx ", entry->key, (unsigned long long) instance->whole);
        describe_checks(&text, copy, entry->key);
    }
    return text_steal(&text);
}

/* How many of the copy's three tables have the ID. */
static int
places_of(const struct node_copy *copy, const char *id)
{
    return dict_has(node_copy_listed(copy), id) + dict_has(node_copy_vanished(copy), id) +
           dict_has(node_copy_hidden(copy), id);
}

/* The last replies that were accepted. */
struct accepted {
    const char *services, *checks;
};

/* Under ACLs, a list alone never shows that an instance of ours is gone. */
static void
take_services(struct node_copy *copy, const char *body, bool acls, struct accepted *accepted)
{
    AUTO_STRLIST struct strlist ours = {0};
    DICT_FOR_EACH (entry, node_copy_listed(copy)) {
        if (((const struct instance *) entry->value)->owner != OWNER_OTHER) {
            strlist_add(&ours, entry->key);
        }
    }
    if (node_copy_take_services(copy, body, strlen(body), acls)) {
        accepted->services = body;
    }
    for (size_t i = 0; i < ours.count; i++) {
        HOLDS(acls ? places_of(copy, ours.items[i]) == 1 : places_of(copy, ours.items[i]) <= 1);
    }
}

static void
settle(struct node_copy *copy, bool readable)
{
    for (const struct dict_entry *first; (first = dict_first(node_copy_vanished(copy)));) {
        const struct instance *instance = first->value;
        AUTO_DEFINITION struct definition *definition = definition_ref(instance->definition);
        AUTO_FREE char *id = xstrdup(instance->id);
        node_copy_settle(copy, definition->consul_ns, definition->name, readable);
        HOLDS(!dict_has(node_copy_vanished(copy), id) && places_of(copy, id) == !readable);
    }
}

/* Neither earlier replies nor refused ones leave a trace in what is listed. */
static void
check_fresh(const struct node_copy *copy, struct accepted accepted, bool namespaces)
{
    struct node_copy *fresh = node_copy_create(namespaces);
    HOLDS(node_copy_take_services(fresh, accepted.services, strlen(accepted.services), false));
    HOLDS(node_copy_take_checks(fresh, accepted.checks, strlen(accepted.checks)));
    AUTO_FREE char *kept = describe(copy), *anew = describe(fresh);
    SAME_TEXT(kept, anew);
    node_copy_destroy(fresh);
}

/* Plays an agent that accepts everything, and returns the last plan. */
static struct sync_plan
register_pod(const struct sync_world *world, struct instance_table *table, const char *key)
{
    for (;;) {
        struct sync_plan plan = planner_run(world, key);
        sync_plan_apply(&plan, table);
        if (plan.call.type == CALL_NONE) {
            return plan;
        }
        agent_call_take_reply(&plan.call, &(struct agent_call_reply){.outcome = OUTCOME_OK}, table,
                              NULL, world->now);
        sync_plan_clear(&plan);
    }
}

/* Clients would find each of the pod's instances, at its address. */
static void
check_found(const struct comparison *comparison, const struct pod *pod)
{
    const struct instance *instance = instance_table_of_pod(comparison->agent.table, pod->meta.key);
    HOLDS(instance && pod->ready_but_for_gate);
    HOLDS(!node_copy_checks(comparison->catalog, "").failing);
    for (; instance; instance = instance->next_of_pod) {
        const struct instance *listed =
            dict_get(node_copy_listed(comparison->catalog), instance->id);
        HOLDS(listed && listed->definition->port == instance->definition->port);
        SAME_TEXT(listed->pod_uid, pod->meta.uid);
        SAME_TEXT(listed->definition->address, instance->definition->address);

        const struct service *service =
            node_cache_service(comparison->agent.cache, pod->meta.ns, instance->service);
        struct check_summary checks = node_copy_checks(comparison->catalog, instance->id);
        HOLDS(checks.count && (!checks.failing || !service->selector.count));
    }
}

/* A condition that has been written needs no second write. */
static void
check_patch(json_object *object, const struct pod *pod, const struct gate_decision *decision)
{
    AUTO_JSON json_object *patch = gate_patch(pod, decision, 1000);
    if (patch) {
        AUTO_JSON json_object *copy = js_copy(object);
        js_set(copy, "status", js_copy(js_object(patch, "status")));
        struct pod *patched = pod_view.parse(copy);
        HOLDS(patched->gate.open == (decision->state == GATE_OPEN));
        AUTO_JSON json_object *again = gate_patch(patched, decision, 9000);
        SAME_JSON(again, NULL);
        pod_view.destroy(patched);
    }
}

static void
check_gate(const struct comparison *comparison, struct instance_table *table, json_object *object)
{
    struct object_ref ref = object_ref_from_json(object);
    AUTO_FREE char *key = object_key(ref.ns, ref.name);
    const struct pod *pod = node_cache_pod(comparison->agent.cache, key);
    AUTO_PLAN struct sync_plan plan = register_pod(&comparison->agent, table, key);
    if (!pod || !gate_is_closed(pod)) {
        return;
    }
    struct certainty certain = {true, true, true, true};
    AUTO_GATE_DECISION struct gate_decision decision = gate_decide(&(struct gate_input){
        pod, verdict_of(&plan, &comparison->agent, pod, certain), .comparison = comparison});
    HOLDS(decision.reason && *decision.message);
    if (decision.reason == REASON_REGISTERED) {
        check_found(comparison, pod);
    }
    check_patch(object, pod, &decision);

    /* A closed gate is no good news. */
    AUTO_JSON json_object *explanation = explanation_create("Pod", ref.ns, ref.name);
    explanation_conclude(explanation, true, "It is registered.");
    findings_add_catalog(explanation,
                         &(struct findings_input){key, true, .comparison = comparison});
    findings_add_gate(explanation, pod, &decision, false, NULL);
    fuzz_check_explanation(explanation);
    HOLDS(!js_bool(explanation, "synced", true) || decision.state == GATE_UNREADY);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    AUTO_JSON json_object *served = fuzz_served(js_array(input, "objects"), false);
    struct sync_options options = {.namespaces = js_bool(input, "namespaces", false),
                                   .destination_namespace = "default",
                                   .check_ttl = DEFAULT_CHECK_TTL,
                                   .mesh = true,
                                   .plain_check_interval = SECONDS(10)};
    strlist_add(&options.allow_namespaces, "*");
    struct node_cache *cache = fuzz_cache(served);
    struct instance_table *table = instance_table_create();
    struct node_copy *copy = node_copy_create(options.namespaces);
    struct comparison comparison = {
        copy, {.cache = cache, .options = &options, .table = table, .now = 1}};

    struct accepted accepted = {"null", "[]"};
    JS_FOR_EACH (reply, js_array(input, "replies")) {
        const char *checks = fuzz_reply(js_field(reply, "checks"));
        accepted.checks =
            node_copy_take_checks(copy, checks, strlen(checks)) ? checks : accepted.checks;
        take_services(copy, fuzz_reply(js_field(reply, "services")), js_bool(input, "acls", false),
                      &accepted);
        if (js_field(reply, "readable")) {
            settle(copy, js_bool(reply, "readable", false));
        }
    }
    check_fresh(copy, accepted, options.namespaces);
    JS_FOR_EACH (object, served) {
        if (js_is(object, "kind", "Pod")) {
            check_gate(&comparison, table, object);
        }
    }

    node_copy_destroy(copy);
    instance_table_destroy(table);
    node_cache_destroy(cache);
    strlist_clear(&options.allow_namespaces);
    return 0;
}
