/* No request may meet an empty subset, or too few pods.  So the order is:
 *
 *   1. The DestinationRule: point stable, and the canary unless it is moving.
 *   2. If the canary subset is moving to other pods: drain it, then point it.
 *   3. The VirtualServices.
 *   4. The DestinationRule: drop the subsets that nothing refers to any more.
 *
 * A stage that changes nothing is no write, so the usual plan is a single one. */
#include "istio/backend.h"

#include "istio/destination-rule.h"
#include "istio/virtual-service.h"
#include "k8s/util/text.h"

struct istio_planner {
    const struct routing_inputs *inputs;
    const struct router *router;
    struct routing *routing;
    struct edit_load load;
};

static json_object *
latest(const struct istio_planner *planner, const struct target *target)
{
    return routing_latest(planner->routing, planner->inputs, target);
}

static struct edit
edit_of(struct istio_planner *planner, const struct target *target)
{
    const struct target *rule = planner->router->rule;
    return (struct edit){
        .rollout = planner->inputs->rollout,
        .decision = &planner->routing->decision,
        .rule_host = rule ? js_string(latest(planner, rule), "spec.host") : NULL,
        .replayed = planner->routing->replayed,
        .target = target,
        .object = latest(planner, target),
        .problems = &planner->routing->problems,
        .load = &planner->load,
        .hold = &planner->routing->decision.hold,
    };
}

static void
stage(struct istio_planner *planner, const struct target *target,
      void (*editor)(const struct edit *))
{
    if (!target || !latest(planner, target)) {
        return;
    }
    struct edit edit = edit_of(planner, target);
    bool is_rule = target == planner->router->rule;
    struct routing_write write = {
        .target = target, .object = is_rule ? js_copy(edit.object) : virtual_service_copy(&edit)};
    edit.object = write.object;
    edit.changes = &write.changes;
    editor(&edit);
    routing_add_write(planner->routing, write);
}

static void
stage_services(struct istio_planner *planner, void (*editor)(const struct edit *))
{
    planner->load = (struct edit_load){0};
    for (size_t i = 0; i < planner->router->n_targets; i++) {
        if (&planner->router->targets[i] != planner->router->rule) {
            stage(planner, &planner->router->targets[i], editor);
        }
    }
}

static void
check_objects(struct istio_planner *planner)
{
    for (size_t i = 0; i < planner->router->n_targets; i++) {
        struct edit edit = edit_of(planner, &planner->router->targets[i]);
        bool is_rule = edit.target == planner->router->rule;
        if (!edit.object) {
            edit_refuse(&edit,
                        is_rule ? REASON_DESTINATION_RULE_NOT_FOUND
                                : REASON_VIRTUAL_SERVICE_NOT_FOUND,
                        "it does not exist");
        } else if (is_rule && str_empty(edit.rule_host)) {
            edit_refuse(&edit, REASON_INVALID_ROUTING, "it has no host");
        }
    }
}

static bool
canary_is_moving(struct istio_planner *planner)
{
    const struct decision *decision = &planner->routing->decision;
    if (!planner->router->rule || !decision->canary_pin) {
        return false;
    }
    struct edit edit = edit_of(planner, planner->router->rule);
    struct split split = {0};
    destination_rule_read(&edit, &split);

    /* Without the label it already reaches the canary's pods, among others. */
    return split.canary_hash ? !str_eq(split.canary_hash, decision->canary_pin)
                             : planner->routing->live_weight > decision->weight;
}

static bool
edits(json_object *manifest)
{
    return str_starts(js_string(manifest, "apiVersion"), "networking.istio.io/") &&
           (js_is(manifest, "kind", KIND_VIRTUAL_SERVICE) ||
            js_is(manifest, "kind", KIND_DESTINATION_RULE));
}

static struct split
read_split(const struct routing_inputs *inputs)
{
    struct routing no_writes = {0};
    struct istio_planner planner = {inputs, &inputs->rollout->router, &no_writes, {0}};
    struct split split = {.weight = -1, .least = -1, .most = -1, .by_service = true};
    for (size_t i = 0; i < planner.router->n_targets; i++) {
        struct edit edit = edit_of(&planner, &planner.router->targets[i]);
        if (edit.target == planner.router->rule) {
            destination_rule_read(&edit, &split);
        } else {
            virtual_service_read(&edit, &split);
        }
    }
    return split;
}

static void
apply(const struct routing_inputs *inputs, struct routing *routing)
{
    struct istio_planner planner = {inputs, &inputs->rollout->router, routing, {0}};
    const struct target *rule = planner.router->rule;
    check_objects(&planner);
    if (routing->problems.count) {
        return;
    }
    if (canary_is_moving(&planner)) {
        stage(&planner, rule, destination_rule_prepare);
        stage_services(&planner, virtual_service_drain);
    }
    stage(&planner, rule, destination_rule_point);
    stage_services(&planner, virtual_service_apply);
    stage(&planner, rule, destination_rule_finish);
}

static void
clean_up(const struct routing_inputs *inputs, struct routing *routing)
{
    struct istio_planner planner = {inputs, &inputs->rollout->router, routing, {0}};
    stage_services(&planner, virtual_service_clean_up);
    stage(&planner, planner.router->rule, destination_rule_clean_up);
}

const struct routing_backend istio_backend = {edits, read_split, apply, clean_up};
