#include "k8s/argo/status.h"

#include <stdlib.h>

#include "k8s/util/text.h"

static struct rollout_status
saying(struct hold hold)
{
    return (struct rollout_status){
        .reason = hold.reason,
        .detail = xstrdup_or_null(hold.detail),
        .weight = -1,
        .live_weight = -1,
    };
}

static struct hold
why_idle(const struct rollout *rollout)
{
    if (rollout->form != FORM_NONE) {
        return (struct hold){REASON_MODE_OFF, "its routing mode is off"};
    }
    if (rollout->blue_green) {
        return (struct hold){REASON_BLUE_GREEN, "a blue-green Rollout is indexed, but not routed"};
    }
    return (struct hold){REASON_NOT_ROUTED,
                         "it has neither trafficRouting.istio, the plugin " ROLLOUT_PLUGIN
                         " nor the annotation " ROLLOUT_ROUTER_ANNOTATION};
}

struct rollout_status
rollout_status_unplanned(const struct rollout *rollout, enum routing_mode mode,
                         enum rollout_role role)
{
    static const struct hold nothing = {0};
    static const struct hold standing_by = {
        REASON_NONE, "this node is standing by; the leader knows the routing"};
    if (!rollout || mode < MODE_OBSERVE) {
        return saying(rollout ? why_idle(rollout) : nothing);
    }
    const struct hold *hold = decision_early_hold(rollout);
    struct rollout_status status = saying(hold                   ? *hold
                                          : role == ROLE_STANDBY ? standing_by
                                                                 : nothing);
    status.weight = rollout_recorded_weight(rollout);
    problems_extend(&status.problems, &rollout->problems);
    return status;
}

struct rollout_status
rollout_status_unread(const struct rollout *rollout, struct hold hold)
{
    struct rollout_status status = saying(hold);
    status.settled = hold.reason == REASON_ISTIO_NOT_INSTALLED;
    problems_extend(&status.problems, &rollout->problems);
    if (reason_severity(hold.reason) == SEVERITY_ERROR) {
        problems_file(&status.problems, rollout_ref(rollout), hold.reason, "%s", hold.detail);
    }
    return status;
}

static struct hold
why_unwritten(const struct routing *routing, enum verdict_kind verdict, enum rollout_role role)
{
    if (routing->decision.hold) {
        return *routing->decision.hold;
    }
    if (verdict == VERDICT_AWAIT_ARGO) {
        return (struct hold){REASON_AWAITING_ARGO,
                             "Argo's status does not yet have this weight and these hashes"};
    }
    if (verdict == VERDICT_DELAY) {
        return (struct hold){REASON_GUARD_DELAY,
                             "the routing is wrong, but Argo gets time to put it right"};
    }
    if (verdict != VERDICT_REST || !routing->n_writes) {
        return (struct hold){REASON_NONE, decision_rule_description(routing->decision.rule)};
    }
    if (role == ROLE_OBSERVER) {
        return (struct hold){REASON_OBSERVE_ONLY,
                             "the routing differs, and this node only observes"};
    }
    return (struct hold){REASON_NO_LEASE,
                         "without the lease, traffic is only ever taken off the canary"};
}

/* A hold means that routing is still to come, unless there are no pods to route to.  The end of a
 * deletion is worth waiting for only if there will be something to clean up. */
static bool
is_settled(const struct rollout *rollout, const struct routing *routing)
{
    if (rollout->meta.deleting) {
        return rollout->form == FORM_ISTIO;
    }
    return !routing->problems.count && !routing->n_writes &&
           (!routing->decision.hold || !rollout->replicas);
}

static struct hold
shortfall_of(const struct routing *routing)
{
    const struct decision *decision = &routing->decision;
    if (decision->awaits_scaling) {
        return (struct hold){REASON_AWAITING_PODS,
                             "the weight waits for pods that Argo has yet to bring up"};
    }
    if (routing->stands_in) {
        return (struct hold){REASON_AWAITING_ARGO,
                             "Argo has not asked for this step, so the routing follows its status"};
    }
    if (routing->intent.object && decision->rule == RULE_ABORTED && routing->intent.weight) {
        return (struct hold){REASON_AWAITING_ARGO,
                             "the update is aborted, whatever the intent says"};
    }
    return (struct hold){0};
}

struct rollout_status
rollout_status_planned(const struct rollout *rollout, const struct routing *routing,
                       enum verdict_kind verdict, enum rollout_role role)
{
    const struct decision *decision = &routing->decision;
    struct rollout_status status = saying(why_unwritten(routing, verdict, role));
    status.rule = decision->rule;
    status.live_weight = routing->live_weight;
    status.weight =
        decision->hold || routing->problems.count ? routing->live_weight : decision->weight;
    status.settled = is_settled(rollout, routing);
    status.live_stable = xstrdup_or_null(str_or(routing->live_stable, decision->stable_hash));
    status.live_canary = xstrdup_or_null(routing->live_canary);
    status.shortfall = shortfall_of(routing);
    routing_changes(routing, &status.changes);
    problems_extend(&status.problems, &routing->problems);
    if (verdict == VERDICT_BACK_OFF) {
        problems_file(&status.problems, rollout_ref(rollout), REASON_WRITE_REVERTED,
                      "another writer has reverted %s %d times running, so meshlet now writes it "
                      "only now and then; have the other leave weights, subset labels and "
                      "managed routes alone",
                      routing->writes[0].target->key, GUARD_REVERTS);
    }
    return status;
}

/* A canary is without traffic only if every back end says so.  Of two canaries, the one in the back
 * end that lags is the one that Argo might remove. */
static bool
overrules_canary(const struct rollout_status *one, const char *canary)
{
    if (str_empty(one->live_canary)) {
        return !one->live_canary && str_empty(canary);
    }
    return str_empty(canary) || one->reason || one->changes.count;
}

void
rollout_status_merge(struct rollout_status *all, const struct rollout_status *one, bool first)
{
    if (first || (!all->reason && one->reason)) {
        all->reason = one->reason;
        xreplace(&all->detail, xstrdup_or_null(one->detail));
    }
    if (first || (one->live_stable && (one->reason || one->changes.count))) {
        xreplace(&all->live_stable, xstrdup_or_null(one->live_stable));
    }
    if (first || overrules_canary(one, all->live_canary)) {
        xreplace(&all->live_canary, xstrdup_or_null(one->live_canary));
    }
    if (first) {
        all->rule = one->rule;
        all->weight = one->weight;
    }
    all->live_weight = first ? one->live_weight : MIN(all->live_weight, one->live_weight);
    all->shortfall = all->shortfall.reason ? all->shortfall : one->shortfall;
    all->settled = (first || all->settled) && one->settled;
    problems_extend(&all->problems, &one->problems);
    strlist_extend(&all->changes, &one->changes);
}

struct hold
rollout_status_hold(const struct rollout_status *status, struct hold obstacle)
{
    if (status->problems.count) {
        return (struct hold){status->problems.items[0].code, status->problems.items[0].message};
    }
    if (obstacle.reason) {
        return obstacle;
    }
    bool falls_short = !status->reason && !status->changes.count && status->shortfall.reason;
    return falls_short ? status->shortfall : (struct hold){status->reason, status->detail};
}

bool
rollout_status_answer(const struct rollout_status *status, struct hold obstacle,
                      struct intent_answer *answer)
{
    struct hold hold = rollout_status_hold(status, obstacle);
    if (hold.reason == REASON_NO_STABLE_REVISION || hold.reason == REASON_ZERO_REPLICAS) {
        hold = (struct hold){0}; /* There is no traffic to route. */
    } else if (hold.reason == REASON_STABLE_NOT_READY && status->shortfall.reason) {
        hold = status->shortfall; /* Any other answer would keep Argo from scaling stable up. */
    }
    *answer = (struct intent_answer){
        .reason = hold.reason,
        .message = hold.detail,
        .passing = hold.reason == REASON_UNREADABLE || hold.reason == REASON_WRITE_FAILED,
        .stable_hash = status->live_stable,
        .canary_hash = status->live_canary,
        .weight = status->live_weight,
    };
    bool under_way = !hold.reason || hold.reason == REASON_AWAITING_PODS;
    return hold.reason != REASON_LOADING && !(under_way && status->changes.count);
}

void
rollout_status_clear(struct rollout_status *status)
{
    free(status->live_stable);
    free(status->live_canary);
    free(status->detail);
    problems_clear(&status->problems);
    strlist_clear(&status->changes);
    *status = saying((struct hold){0});
}
