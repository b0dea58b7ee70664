/* No request may meet an empty subset, or too few pods.  So the order is:
 *
 *   1. The DestinationRule: point stable, and the canary unless it is moving.
 *   2. If the canary subset is moving to other pods: drain it, then point it.
 *   3. The VirtualServices.
 *   4. The DestinationRule: drop the subsets that nothing refers to any more.
 *
 * A stage that changes nothing is no write, so the usual plan is a single one. */
#include "istio/routing.h"

#include <stdlib.h>

#include "istio/destination-rule.h"
#include "istio/replay.h"
#include "istio/virtual-service.h"
#include "k8s/util/text.h"

struct routing_planner {
    const struct routing_inputs *inputs;
    const struct router *router;
    struct routing *routing;
    json_object *replayed;
};

/* The object as the writes so far leave it. */
static json_object *
latest(const struct routing_planner *planner, const struct target *target)
{
    for (size_t i = planner->routing->n_writes; i--;) {
        if (planner->routing->writes[i].target == target) {
            return planner->routing->writes[i].object;
        }
    }
    return dict_get(planner->inputs->objects, target->key);
}

static struct edit
edit_of(const struct routing_planner *planner, const struct target *target)
{
    const struct target *rule = planner->router->rule;
    return (struct edit){
        .rollout = planner->inputs->rollout,
        .decision = &planner->routing->decision,
        .rule_host = rule ? js_string(latest(planner, rule), "spec.host") : NULL,
        .replayed = planner->replayed,
        .target = target,
        .object = latest(planner, target),
        .problems = &planner->routing->problems,
    };
}

static void
stage(struct routing_planner *planner, const struct target *target,
      void (*editor)(const struct edit *))
{
    if (!target || !latest(planner, target)) {
        return;
    }
    struct edit edit = edit_of(planner, target);
    struct routing_write write = {.target = target, .object = js_copy(edit.object)};
    edit.object = write.object;
    edit.changes = &write.changes;
    editor(&edit);
    if (!write.changes.count) {
        json_object_put(write.object);
        return;
    }
    struct routing *routing = planner->routing;
    routing->writes = xgrow(routing->writes, routing->n_writes, sizeof *routing->writes);
    routing->writes[routing->n_writes++] = write;
}

static void
stage_services(struct routing_planner *planner, void (*editor)(const struct edit *))
{
    for (size_t i = 0; i < planner->router->n_targets; i++) {
        if (&planner->router->targets[i] != planner->router->rule) {
            stage(planner, &planner->router->targets[i], editor);
        }
    }
}

static int
live_weight(const struct routing_planner *planner)
{
    int weight = -1;
    for (size_t i = 0; weight < 0 && i < planner->router->n_targets; i++) {
        struct edit edit = edit_of(planner, &planner->router->targets[i]);
        weight = virtual_service_live_weight(&edit);
    }
    return weight;
}

static void
check_objects(const struct routing_planner *planner)
{
    for (size_t i = 0; i < planner->router->n_targets; i++) {
        struct edit edit = edit_of(planner, &planner->router->targets[i]);
        bool is_rule = edit.target == planner->router->rule;
        if (!edit.object) {
            edit_refuse(&edit, is_rule ? "DestinationRuleNotFound" : "VirtualServiceNotFound",
                        "it does not exist");
        } else if (is_rule && str_empty(edit.rule_host)) {
            edit_refuse(&edit, "InvalidRouting", "it has no host");
        }
    }
}

static bool
canary_is_moving(const struct routing_planner *planner)
{
    const struct decision *decision = &planner->routing->decision;
    if (!planner->router->rule || !decision->canary_available) {
        return false;
    }
    struct edit edit = edit_of(planner, planner->router->rule);
    const char *hash = destination_rule_canary_hash(&edit);

    /* Without the label it already reaches the canary's pods, among others. */
    return hash ? !str_eq(hash, decision->canary_hash)
                : planner->routing->live_weight > decision->weight;
}

static void
stage_all(struct routing_planner *planner)
{
    const struct target *rule = planner->router->rule;
    if (canary_is_moving(planner)) {
        stage(planner, rule, destination_rule_prepare);
        stage_services(planner, virtual_service_drain);
    }
    stage(planner, rule, destination_rule_point);
    stage_services(planner, virtual_service_apply);
    stage(planner, rule, destination_rule_finish);
}

static void
drop_writes(struct routing *routing)
{
    for (size_t i = 0; i < routing->n_writes; i++) {
        json_object_put(routing->writes[i].object);
        strlist_clear(&routing->writes[i].changes);
    }
    free(routing->writes);
    routing->writes = NULL;
    routing->n_writes = 0;
}

struct routing
routing_plan(const struct routing_inputs *inputs)
{
    const struct rollout *rollout = inputs->rollout;
    struct routing routing = {0};
    struct routing_planner planner = {inputs, &rollout->router, &routing, NULL};
    routing.live_weight = live_weight(&planner);
    problems_extend(&routing.problems, &rollout->problems);
    if (routing.problems.count || rollout->form == FORM_NONE) {
        return routing;
    }

    routing.decision = decision_make(
        rollout, inputs->replica_sets,
        rollout->form == FORM_ANNOTATION ? routing.live_weight : rollout_recorded_weight(rollout));
    if (routing.decision.hold) {
        return routing;
    }
    AUTO_JSON json_object *replayed = routing.decision.managed == MANAGED_REPLAYED
                                          ? replay_routes(rollout, &routing.problems)
                                          : NULL;
    planner.replayed = replayed;
    check_objects(&planner);
    if (!routing.problems.count) {
        stage_all(&planner);
    }
    if (routing.problems.count) {
        drop_writes(&routing);
    }
    return routing;
}

struct routing
routing_clean_up(const struct routing_inputs *inputs)
{
    struct routing routing = {.live_weight = -1};
    struct routing_planner planner = {inputs, &inputs->rollout->router, &routing, NULL};
    stage_services(&planner, virtual_service_clean_up);
    stage(&planner, planner.router->rule, destination_rule_clean_up);
    problems_clear(&routing.problems); /* What we may not touch, we cannot have written. */
    return routing;
}

void
routing_changes(const struct routing *routing, struct strlist *changes)
{
    for (size_t i = 0; i < routing->n_writes; i++) {
        const struct routing_write *write = &routing->writes[i];
        for (size_t j = 0; j < write->changes.count; j++) {
            strlist_take(changes, xasprintf("%s: %s", write->target->key, write->changes.items[j]));
        }
    }
}

void
routing_clear(struct routing *routing)
{
    drop_writes(routing);
    problems_clear(&routing->problems);
}
