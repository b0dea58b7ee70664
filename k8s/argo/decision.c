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
    [RULE_SCALING] = {"Scaling", "the pods for this step are not all there yet", MANAGED_REPLAYED,
                      true},
    [RULE_STEP] = {"Step", "the pods for this step are available", MANAGED_REPLAYED, true},
    [RULE_STEPS_DONE] = {"StepsDone", "every step is done", MANAGED_REPLAYED, false},
    [RULE_INTENT] = {"Intent", "Argo has asked for this weight", MANAGED_REPLAYED, true},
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

static const struct hold first_pin = {
    REASON_STABLE_NOT_READY, "the stable subset selects other pods too until stable has its own"};
static const struct hold stable_lags = {
    REASON_SERVICE_NOT_SWITCHED, "Argo has not yet pointed the stable Service at the stable pods"};
static const struct hold canary_lags = {
    REASON_SERVICE_NOT_SWITCHED,
    "Argo has not yet pointed the canary Service at the canary's pods"};

static const struct hold stable_absent = {REASON_SERVICE_MISSING,
                                          "the stable Service does not exist"};
static const struct hold canary_absent = {REASON_SERVICE_MISSING,
                                          "the canary Service does not exist"};

/* What the table reads. */
struct decision_inputs {
    const struct rollout *rollout;
    const struct dict *sets;
    const struct split *split;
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
    int64_t least = js_int(facts->rollout->canary, "minPodsPerReplicaSet", 0);

    /* Argo 1.10 caps that at the replicas, and 1.9 does not; the canary's size tells which runs. */
    if (facts->canary && facts->canary->wanted <= facts->replicas) {
        least = MIN(least, facts->replicas);
    }
    return pods ? MAX(pods, MIN(least, INT32_MAX)) : 0;
}

/* Returns 'otherwise' if the Rollout has no replicaProgressThreshold. */
static bool
meets_threshold(const struct decision_inputs *facts, int64_t pods, int64_t wanted, bool otherwise)
{
    json_object *threshold = js_object(facts->rollout->canary, "replicaProgressThreshold");
    int64_t value = MIN(js_int(threshold, "value", 0), INT32_MAX);
    if (!threshold || value < 0) {
        return otherwise;
    }
    return js_is(threshold, "type", "Percent") ? 100 * pods >= value * wanted : pods >= value;
}

static bool
canary_is_there(const struct decision_inputs *facts)
{
    int64_t wanted = wanted_pods(facts);
    return meets_threshold(facts, facts->canary_available, wanted,
                           facts->canary->wanted == wanted && facts->canary_available == wanted);
}

static bool
argo_skips_router(const struct decision_inputs *facts, int weight)
{
    int64_t needed = (100 - weight) * facts->replicas / 100;
    return facts->stable_available < needed &&
           !meets_threshold(facts, facts->stable_available, needed, false);
}

static bool
at_desired_count(const struct decision_inputs *facts)
{
    bool stable_whole = facts->stable && facts->stable->wanted == facts->replicas &&
                        facts->stable->present == facts->replicas;
    return facts->canary && canary_is_there(facts) && (facts->dynamic || stable_whole);
}

/* With dynamicStableScale an abort walks back through the steps as stable regains its pods. */
static int64_t
dynamic_abort_weight(const struct decision_inputs *facts)
{
    int64_t limit = MAX(facts->replicas - facts->stable_available, facts->canary_available);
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
        return facts->previous;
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
    case RULE_INTENT:
    case RULE_PROMOTED:
    case RULE_NO_CANARY:
    case RULE_NO_STEPS:
        break;
    }
    return 0;
}

/* A rollback within rollbackWindow goes to the end of the steps without running them. */
static bool
steps_were_skipped(const struct decision_inputs *facts)
{
    return facts->rollout->rollback_window && steps_done(facts) && facts->canary && facts->stable &&
           facts->canary->created <= facts->stable->created;
}

static int64_t
available(const struct replica_set *set)
{
    return set ? set->available : 0;
}

/* Less those that the ReplicaSet has been told to remove. */
static int64_t
lasting_pods(const struct decision_inputs *facts, const char *hash)
{
    const struct replica_set *set = replica_set_find(facts->sets, facts->rollout, hash);
    return set ? MIN(set->available, set->wanted) : 0;
}

static bool
selects_other(const char *selected, const char *meant)
{
    return selected && !str_eq(selected, meant);
}

/* Only a step whose pods are there may give them more than their share, as the user has asked. */
static void
limit_to_canary_pods(const struct decision_inputs *facts, struct decision *decision)
{
    const struct split *split = facts->split;
    bool as_asked = decision->rule == RULE_INTENT
                        ? at_desired_count(facts) && decision->weight <= step_weight(facts)
                        : decision->rule == RULE_STEP || decision->rule == RULE_STEPS_DONE;
    if (!as_asked) {
        int has = selects_other(split->canary_hash, decision->canary_hash) ? 0 : split->most;
        int64_t carries = share_of(facts, lasting_pods(facts, decision->canary_hash));
        decision->weight = (int) MIN(decision->weight, MAX(has, carries));
    }
}

/* Until Argo has switched the canary Service, nothing more goes there.  If it selects a canary that
 * was given up, and no other router will see to that, it is drained. */
static void
limit_to_canary_service(const struct decision_inputs *facts, struct decision *decision)
{
    const struct split *split = facts->split;
    bool lags = split->canary_absent || selects_other(split->canary_hash, decision->canary_hash);
    if (!split->by_service || !lags ||
        (!decision->weight && decision->managed != MANAGED_REPLAYED)) {
        return;
    }
    decision->left = split->canary_absent ? &canary_absent : &canary_lags;
    if (rollout_has_one_writer(facts->rollout) &&
        !str_eq(split->canary_hash, decision->stable_hash)) {
        decision->weight = 0;
        decision->managed = MANAGED_REMOVED;
    } else {
        decision->weight = MIN(decision->weight, MAX(split->least, 0));
        if (decision->managed == MANAGED_REPLAYED) {
            decision->managed = MANAGED_UNTOUCHED;
        }
    }
}

static bool
stable_can_carry(const struct decision_inputs *facts, const struct decision *decision)
{
    int64_t replicas = facts->replicas;
    if (decision->rule == RULE_ABORTED && !facts->rollout->observed && facts->stable &&
        facts->stable->wanted) {
        replicas = MIN(replicas, facts->stable->wanted); /* Argo has yet to scale it. */
    }
    int64_t needed = (100 - decision->weight) * replicas / 100;

    /* One lost stable pod must not pin traffic to a canary that is given up or gone. */
    const char *selected = str_or(facts->split->canary_hash, decision->canary_hash);
    bool leaving = decision_is_emergency(decision) || !str_eq(selected, decision->canary_hash);
    if ((leaving && !facts->dynamic) || !lasting_pods(facts, selected)) {
        needed = MIN(needed, (replicas + 1) / 2);
    }
    return lasting_pods(facts, decision->stable_hash) >= needed;
}

/* True if the pods of the stable revision would get more than they do, by either side. */
static bool
adds_to_stable(const struct split *split, const struct decision *decision)
{
    int on_canary = MAX(split->most, 0);
    bool side_moves =
        !split->by_service && selects_other(split->stable_hash, decision->stable_hash);
    int has = side_moves ? 0 : 100 - on_canary;
    if (str_eq(split->canary_hash, decision->stable_hash)) {
        has += on_canary;
    }
    return 100 - decision->weight > has;
}

static const struct hold *
stable_hold(const struct decision_inputs *facts, const struct decision *decision)
{
    const struct split *split = facts->split;
    if (split->by_service && decision->weight < split->most &&
        selects_other(split->stable_hash, decision->stable_hash)) {
        return &stable_lags;
    }
    if (split->stable_absent && decision->weight < split->most) {
        return &stable_absent;
    }
    if (!facts->sets) {
        return NULL;
    }
    if (!facts->stable) {
        return &stable_missing;
    }
    return adds_to_stable(split, decision) && !stable_can_carry(facts, decision) ? &stable_short
                                                                                 : NULL;
}

/* A subset without a hash also selects the pods of a Deployment that the Rollout takes over from.
 * So it waits for all of stable's, unless it would meanwhile feed another revision. */
static bool
may_pin_stable(const struct decision_inputs *facts, const struct decision *decision)
{
    int64_t pods = lasting_pods(facts, decision->stable_hash);
    return facts->split->stable_hash || pods >= facts->replicas ||
           (replica_set_others_run(facts->sets, facts->rollout, decision->stable_hash) &&
            stable_can_carry(facts, decision));
}

static void
choose_pins(const struct decision_inputs *facts, struct decision *decision)
{
    if (decision->stable_available && may_pin_stable(facts, decision)) {
        decision->stable_pin = decision->stable_hash;
    } else if (decision->stable_available && facts->rollout->form != FORM_PLUGIN) {
        decision->left = &first_pin; /* Which is no reason for Argo to wait. */
    }

    /* Argo's router keeps an aborted canary's hash, long after its pods have gone. */
    bool unused = decision->rule == RULE_ABORTED && !decision->weight &&
                  rollout_has_one_writer(facts->rollout);
    if (unused || str_eq(decision->canary_hash, decision->stable_hash)) {
        decision->canary_pin = decision->stable_pin;
    } else if (decision->canary_available) {
        decision->canary_pin = decision->canary_hash;
    }
}

/* What stable cannot take over from a canary that is gone is better off on the new one's pods. */
static void
rescue_canary_share(const struct decision_inputs *facts, struct decision *decision)
{
    const struct split *split = facts->split;
    if (selects_other(split->canary_hash, decision->canary_hash) &&
        !lasting_pods(facts, split->canary_hash) &&
        str_eq(decision->canary_pin, decision->canary_hash) &&
        !str_eq(decision->canary_hash, decision->stable_hash) &&
        lasting_pods(facts, decision->canary_hash)) {
        decision->weight = MAX(decision->weight, MIN(split->most, decision->spare));
        decision->left = STEAL(decision->hold);
    }
}

const struct hold *
decision_doubt(const struct rollout *rollout)
{
    return !rollout->observed            ? &unobserved
           : !rollout->workload_observed ? &workload_unobserved
           : rollout->invalid_spec       ? &invalid_spec
                                         : NULL;
}

const struct hold *
decision_early_hold(const struct rollout *rollout)
{
    if (rollout->meta.deleting) {
        return &deleting;
    }

    /* While Argo waits for an intent it writes no status, so that can give no reason to wait. */
    if (rollout->form == FORM_PLUGIN) {
        return rollout->replicas ? NULL : &no_replicas;
    }

    /* An abort is in the status, and means the same whatever the spec has become. */
    const struct hold *doubt = decision_doubt(rollout);
    if (doubt && !rollout_is_plainly_aborted(rollout)) {
        return doubt;
    }
    if (str_empty(js_string(rollout->status, "stableRS"))) {
        return &no_stable;
    }
    return rollout->replicas ? NULL : &no_replicas;
}

/* Argo passes a header step without calling the plugin while stable is short of pods. */
static bool
has_passed_routes(const struct decision_inputs *facts)
{
    return rules[choose_rule(facts)].managed == MANAGED_REPLAYED && !steps_were_skipped(facts) &&
           last_step(facts, "setHeaderRoute", facts->index + 1);
}

static void
aim_by_intent(const struct decision_inputs *facts, const struct intent *intent,
              struct decision *decision)
{
    decision->rule = str_eq(intent->canary_hash, intent->stable_hash) ? RULE_PROMOTED
                     : !facts->canary_available                       ? RULE_NO_CANARY
                                                                      : RULE_INTENT;
    decision->passed_routes = has_passed_routes(facts);
    bool has_routes =
        decision->passed_routes || js_length(js_array(intent->object, "spec.managedRoutes"));
    decision->weight = decision->rule == RULE_INTENT ? intent->weight : 0;
    decision->managed = has_routes ? rules[decision->rule].managed : MANAGED_REMOVED;
    decision->arms = intent->arms;
    decision->n_arms = intent->n_arms;
    decision->arms_live = rules[decision->rule].arms;
}

static void
aim_by_table(const struct decision_inputs *facts, struct decision *decision)
{
    const struct rollout *rollout = facts->rollout;
    decision->rule = choose_rule(facts);
    if (decision->rule == RULE_ROLLING_BACK) {
        decision->canary_hash = recorded_hash(rollout);
    }
    decision->weight = (int) percent(rule_weight(facts, decision->rule));
    decision->managed = rules[decision->rule].managed;
    if (decision->managed == MANAGED_REPLAYED && steps_were_skipped(facts)) {
        decision->managed = MANAGED_UNTOUCHED;
    }
    decision->arms = rollout->arms;
    decision->n_arms = rollout->n_arms;
    decision->arms_live = rules[decision->rule].arms &&
                          !str_empty(js_string(rollout->status, "canary.currentExperiment"));
}

struct decision
decision_make(const struct rollout *rollout, const struct dict *sets, const struct split *split,
              const struct intent *intent)
{
    struct decision decision = {.hold = decision_early_hold(rollout)};
    if (!decision.hold && !sets && !rollout_is_plainly_aborted(rollout)) {
        decision.hold = &sets_unknown;
    }
    if (rollout_is_plainly_aborted(rollout)) {
        intent = NULL;
    }
    decision.stable_hash = intent ? intent->stable_hash : js_string(rollout->status, "stableRS");
    decision.canary_hash =
        intent ? intent->canary_hash : js_string(rollout->status, "currentPodHash");
    if (!decision.hold && str_empty(decision.stable_hash)) {
        decision.hold = &no_stable;
    }
    if (decision.hold) {
        return (struct decision){.hold = decision.hold};
    }
    decision.dynamic = js_bool(rollout->canary, "dynamicStableScale", false);
    struct decision_inputs facts = {
        .rollout = rollout,
        .sets = sets,
        .split = split,
        .stable = replica_set_find(sets, rollout, decision.stable_hash),
        .canary = replica_set_find(sets, rollout, decision.canary_hash),
        .steps = rollout_steps(rollout),
        .index = rollout_step_index(rollout),
        .replicas = rollout->replicas,
        .previous =
            rollout_has_one_writer(rollout) ? split->weight : rollout_recorded_weight(rollout),
        .dynamic = decision.dynamic,
    };
    facts.stable_available = available(facts.stable);
    facts.canary_available = available(facts.canary);

    if (intent) {
        aim_by_intent(&facts, intent, &decision);
    } else {
        aim_by_table(&facts, &decision);
    }
    decision.unasked = argo_skips_router(&facts, decision.weight);
    decision.stable_available = facts.stable_available;
    decision.canary_available = available(replica_set_find(sets, rollout, decision.canary_hash));
    decision.spare =
        (int) percent(100 - share_of(&facts, lasting_pods(&facts, decision.stable_hash)));
    decision.in_transit = !sets || replica_set_others_run(sets, rollout, decision.stable_hash) ||
                          (decision.rule != RULE_ABORTED &&
                           (decision.rule != RULE_PROMOTED ||
                            !js_is(rollout->status, "currentPodHash", decision.stable_hash)));

    limit_to_canary_pods(&facts, &decision);
    decision.awaits_scaling = intent && decision.weight < intent->weight;
    limit_to_canary_service(&facts, &decision);
    if (!split->by_service) {
        choose_pins(&facts, &decision);
    }
    decision.hold = stable_hold(&facts, &decision);
    if (decision.hold == &stable_short) {
        rescue_canary_share(&facts, &decision);
    }
    if (decision.hold) {
        decision.awaits_scaling =
            intent && decision.hold == &stable_short && facts.stable->wanted < facts.replicas;
    }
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
