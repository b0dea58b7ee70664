#include "k8s/argo/decision.h"

#include "k8s/util/text.h"

static const struct {
    const char *name, *description;
    enum managed_action managed;
    bool arms;
} rules[] = {
    [RULE_NONE] = {"", "", MANAGED_UNTOUCHED, false},
    [RULE_ROLLING_BACK] = {"RollingBack", "the spec went back to stable, which is still scaling up",
                           MANAGED_UNTOUCHED, false},
    [RULE_PROMOTED] = {"Promoted", "the current revision is the stable one", MANAGED_REMOVED,
                       false},
    [RULE_ABORTED] = {"Aborted", "the update was aborted", MANAGED_REMOVED, false},
    [RULE_NO_CANARY] = {"NoCanaryPods", "no canary pod is available", MANAGED_REMOVED, true},
    [RULE_PROMOTING] = {"PromoteFull", "a full promotion is under way", MANAGED_REMOVED, false},
    [RULE_NO_STEPS] = {"NoSteps", "the canary has no steps", MANAGED_REMOVED, false},
    [RULE_SCALING] = {"Scaling",
                      "the pods for this step are not there yet, so the earlier weight "
                      "stays",
                      MANAGED_REPLAYED, true},
    [RULE_STEP] = {"Step", "the pods for this step are available", MANAGED_REPLAYED, true},
    [RULE_STEPS_DONE] = {"StepsDone", "every step is done", MANAGED_REPLAYED, false},
};

static const struct hold deleting = {REASON_DELETING, "the Rollout is being deleted"};
static const struct hold unobserved = {REASON_SPEC_NOT_OBSERVED,
                                       "Argo has not yet looked at this generation of the spec"};
static const struct hold workload_unobserved = {
    REASON_WORKLOAD_NOT_OBSERVED, "Argo has not yet looked at this generation of the workload"};
static const struct hold invalid_spec = {REASON_INVALID_SPEC, "Argo has found the spec invalid"};
static const struct hold no_stable = {REASON_NO_STABLE_REVISION, "no revision is stable yet"};
static const struct hold no_replicas = {REASON_ZERO_REPLICAS, "the Rollout is scaled to zero"};
static const struct hold sets_unknown = {REASON_UNREADABLE, "its ReplicaSets are not known"};
static const struct hold stable_missing = {REASON_STABLE_MISSING,
                                           "the stable ReplicaSet does not exist"};
static const struct hold stable_short = {
    REASON_STABLE_NOT_READY,
    "too few stable pods are available for the traffic that they would get"};

/* What the table reads. */
struct decision_inputs {
    const struct rollout *rollout;
    const struct replica_set *stable, *canary;
    json_object *steps;
    size_t index;
    int64_t replicas, stable_available, canary_available;
    int64_t previous;
    bool dynamic;
};

static int64_t
percent(int64_t value)
{
    return MAX(0, MIN(value, 100));
}

static int64_t
pods_for(const struct decision_inputs *facts, int64_t weight)
{
    return (facts->replicas * MAX(0, MIN(weight, INT32_MAX)) + 99) / 100;
}

static int64_t
share_of(const struct decision_inputs *facts, int64_t pods)
{
    return 100 * pods / facts->replicas;
}

static int64_t
spare_weight(const struct decision_inputs *facts)
{
    return percent(100 - share_of(facts, facts->stable_available));
}

/* The last 'field' among the first 'count' steps, or NULL. */
static json_object *
last_step(const struct decision_inputs *facts, const char *field, size_t count)
{
    while (count--) {
        json_object *value = js_field(js_at(facts->steps, count), field);
        if (value) {
            return value;
        }
    }
    return NULL;
}

static int64_t
last_weight(const struct decision_inputs *facts, size_t count)
{
    return percent(js_int(last_step(facts, "setWeight", count), "", 0));
}

static bool
steps_done(const struct decision_inputs *facts)
{
    return facts->index == js_length(facts->steps);
}

static int64_t
step_weight(const struct decision_inputs *facts)
{
    return steps_done(facts) ? 100 : last_weight(facts, facts->index + 1);
}

static int64_t
wanted_pods(const struct decision_inputs *facts)
{
    /* After the last step Argo scales the canary up in full, whatever setCanaryScale said. */
    json_object *scale =
        steps_done(facts) ? NULL : last_step(facts, "setCanaryScale", facts->index + 1);
    if (js_bool(scale, "matchTrafficWeight", false)) {
        scale = NULL;
    }
    if (js_int(scale, "replicas", -1) >= 0) {
        return MIN(js_int(scale, "replicas", 0), INT32_MAX);
    }
    int64_t pods = pods_for(facts, js_int(scale, "weight", step_weight(facts)));
    return pods ? MAX(pods, js_int(facts->rollout->canary, "minPodsPerReplicaSet", 0)) : 0;
}

static bool
threshold_met(const struct decision_inputs *facts, int64_t wanted)
{
    json_object *threshold = js_object(facts->rollout->canary, "replicaProgressThreshold");
    int64_t value = MIN(js_int(threshold, "value", 0), INT32_MAX);
    if (value <= 0) {
        return false;
    }
    if (js_is(threshold, "type", "Percent")) {
        return 100 * facts->canary_available >= value * MIN(wanted, INT32_MAX);
    }
    return js_is(threshold, "type", "Pods") && facts->canary_available >= value;
}

static bool
at_desired_count(const struct decision_inputs *facts)
{
    int64_t wanted = wanted_pods(facts);
    bool canary_ready =
        facts->canary && facts->canary->wanted == wanted && facts->canary_available == wanted;
    bool stable_whole = facts->stable && facts->stable->wanted == facts->replicas &&
                        facts->stable->present == facts->replicas;
    return (canary_ready || threshold_met(facts, wanted)) && (facts->dynamic || stable_whole);
}

/* With dynamicStableScale an abort walks back through the steps as stable regains its pods. */
static int64_t
dynamic_abort_weight(const struct decision_inputs *facts)
{
    int64_t lacking = facts->replicas - facts->stable_available;
    bool canary_lingers = js_field(facts->rollout->canary, "abortScaleDownDelaySeconds") != NULL;
    int64_t limit = canary_lingers ? lacking : MAX(lacking, facts->canary_available);
    int64_t step_back = 0;
    JS_FOR_EACH (step, facts->steps) {
        int64_t weight = js_int(step, "setWeight", -1);
        if (weight >= 0 && pods_for(facts, weight) < limit) {
            step_back = percent(weight);
        }
    }

    if (facts->previous < 0) {
        return MAX(spare_weight(facts), step_back);
    }
    if (!step_back) {
        return MIN(spare_weight(facts), facts->previous);
    }
    bool stable_can_take_it = share_of(facts, facts->stable_available) >= 100 - step_back;
    return stable_can_take_it ? MIN(step_back, facts->previous) : facts->previous;
}

static const char *
recorded_hash(const struct rollout *rollout)
{
    return js_string(rollout->status, "canary.weights.canary.podTemplateHash");
}

static enum decision_rule
choose_rule(const struct decision_inputs *facts)
{
    json_object *status = facts->rollout->status;
    const char *stable = js_string(status, "stableRS");
    if (js_is(status, "currentPodHash", stable)) {
        bool was_other = !str_eq(str_or(recorded_hash(facts->rollout), stable), stable);
        return facts->dynamic && was_other && facts->stable_available < facts->replicas
                   ? RULE_ROLLING_BACK
                   : RULE_PROMOTED;
    }
    if (js_bool(status, "abort", false)) {
        return RULE_ABORTED;
    }
    if (!facts->canary_available) {
        return RULE_NO_CANARY;
    }
    if (js_bool(status, "promoteFull", false)) {
        return RULE_PROMOTING;
    }
    if (!js_length(facts->steps)) {
        return RULE_NO_STEPS;
    }
    if (!at_desired_count(facts)) {
        return RULE_SCALING;
    }
    return steps_done(facts) ? RULE_STEPS_DONE : RULE_STEP;
}

static int64_t
rule_weight(const struct decision_inputs *facts, enum decision_rule rule)
{
    switch (rule) {
    case RULE_ROLLING_BACK:
        return MIN(spare_weight(facts), facts->previous);
    case RULE_ABORTED:
        return facts->dynamic ? dynamic_abort_weight(facts) : 0;
    case RULE_PROMOTING:
        return facts->dynamic ? share_of(facts, facts->canary_available) : facts->previous;
    case RULE_SCALING:
        return last_weight(facts, facts->index);
    case RULE_STEP:
    case RULE_STEPS_DONE:
        return step_weight(facts);
    case RULE_NONE:
    case RULE_PROMOTED:
    case RULE_NO_CANARY:
    case RULE_NO_STEPS:
        break;
    }
    return 0;
}

static const struct hold *
stable_guard(const struct decision_inputs *facts, enum decision_rule rule, int weight)
{
    int64_t needed = (100 - weight) * facts->replicas / 100;
    if (!facts->dynamic && (rule == RULE_PROMOTED || rule == RULE_ABORTED)) {
        /* One lost stable pod must not pin traffic to a bad canary. */
        needed = (facts->replicas + 1) / 2;
    }
    return !facts->stable                     ? &stable_missing
           : facts->stable_available < needed ? &stable_short
                                              : NULL;
}

const struct hold *
decision_early_hold(const struct rollout *rollout)
{
    if (rollout->meta.deleting) {
        return &deleting;
    }
    if (!rollout->observed) {
        return &unobserved;
    }
    if (!rollout->workload_observed) {
        return &workload_unobserved;
    }
    if (rollout->invalid_spec) {
        return &invalid_spec;
    }
    if (str_empty(js_string(rollout->status, "stableRS"))) {
        return &no_stable;
    }
    return rollout->replicas ? NULL : &no_replicas;
}

static int64_t
available(const struct replica_set *set)
{
    return set ? set->available : 0;
}

struct decision
decision_make(const struct rollout *rollout, const struct dict *sets, int previous)
{
    struct decision decision = {.hold = decision_early_hold(rollout)};
    if (!decision.hold && !sets && !rollout_is_plainly_aborted(rollout)) {
        decision.hold = &sets_unknown;
    }
    if (decision.hold) {
        return decision;
    }
    decision.stable_hash = js_string(rollout->status, "stableRS");
    decision.canary_hash = js_string(rollout->status, "currentPodHash");
    decision.dynamic = js_bool(rollout->canary, "dynamicStableScale", false);
    struct decision_inputs facts = {
        .rollout = rollout,
        .stable = replica_set_find(sets, rollout, decision.stable_hash),
        .canary = replica_set_find(sets, rollout, decision.canary_hash),
        .steps = rollout_steps(rollout),
        .index = rollout_step_index(rollout),
        .replicas = rollout->replicas,
        .previous = previous,
        .dynamic = decision.dynamic,
    };
    facts.stable_available = available(facts.stable);
    facts.canary_available = available(facts.canary);

    decision.rule = choose_rule(&facts);
    if (decision.rule == RULE_ROLLING_BACK) {
        decision.canary_hash = recorded_hash(rollout);
    }
    decision.weight = (int) percent(rule_weight(&facts, decision.rule));
    decision.managed = rules[decision.rule].managed;
    decision.arms_live = rules[decision.rule].arms &&
                         !str_empty(js_string(rollout->status, "canary.currentExperiment"));
    decision.stable_available = facts.stable_available;
    decision.canary_available = available(replica_set_find(sets, rollout, decision.canary_hash));
    decision.spare = (int) spare_weight(&facts);
    decision.hold = sets ? stable_guard(&facts, decision.rule, decision.weight) : NULL;
    return decision;
}

bool
decision_is_emergency(const struct decision *decision)
{
    return decision->rule == RULE_PROMOTED || decision->rule == RULE_ABORTED ||
           decision->rule == RULE_NO_CANARY;
}

const char *
decision_rule_name(enum decision_rule rule)
{
    return rules[rule].name;
}

const char *
decision_rule_description(enum decision_rule rule)
{
    return rules[rule].description;
}
