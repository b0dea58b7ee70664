#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/lease/leases.h"
#include "agent/node/rollouts/state.h"
#include "agent/runtime/problem-set.h"
#include "k8s/util/text.h"

const char *
role_name(enum role role)
{
    static const char *const names[] = {
        [ROLE_IDLE] = "none",     [ROLE_OBSERVER] = "observer",   [ROLE_STANDBY] = "standby",
        [ROLE_LEADER] = "leader", [ROLE_EMERGENCY] = "emergency", [ROLE_CLEANER] = "leader",
    };
    return names[role];
}

void
rollout_status_clear(struct rollout_status *status)
{
    free(status->reason);
    free(status->detail);
    strlist_clear(&status->changes);
    *status = (struct rollout_status){.weight = -1, .live_weight = -1};
}

static void
say(struct rollout_status *status, const char *reason, const char *detail)
{
    xreplace(&status->reason, xstrdup(reason));
    xreplace(&status->detail, xstrdup(detail));
}

void
rollout_status_note_failure(struct rollout_status *status, const char *cause)
{
    say(status, "WriteFailed", cause);
}

static void
file(struct tracker *tracker, const struct problems *problems)
{
    if (problems && problems->count) {
        say(&tracker->status, problems->items[0].reason, problems->items[0].message);
    }
    problem_set_set(tracker->job->context->problem_set, ROLLOUTS_JOB, tracker->key, problems);
    rollouts_note_change(tracker->job);
}

static void
say_why_idle(struct rollout_status *status, const struct rollout *rollout)
{
    if (rollout->form != FORM_NONE) {
        say(status, "ModeOff", "its routing mode is off");
    } else if (rollout->blue_green) {
        say(status, "BlueGreen", "a blue-green Rollout is indexed, but not routed");
    } else {
        say(status, "NotRouted",
            "it has neither trafficRouting.istio nor the annotation " ROLLOUT_ROUTER_ANNOTATION);
    }
}

void
rollout_status_from_rollout(struct tracker *tracker)
{
    struct rollout_status *status = &tracker->status;
    const struct rollout *rollout = tracker->rollout;
    rollout_status_clear(status);
    if (!rollout || tracker->mode < MODE_OBSERVE) {
        if (rollout) {
            say_why_idle(status, rollout);
        }
        file(tracker, NULL);
        return;
    }

    const struct hold *hold = decision_early_hold(rollout);
    status->weight = rollout_recorded_weight(rollout);
    if (hold) {
        say(status, hold->reason, hold->detail);
    } else if (tracker->role == ROLE_STANDBY) {
        say(status, "", "this node is standing by; the leader knows the routing");
    }
    file(tracker, &rollout->problems);
}

void
rollout_status_from_readiness(struct tracker *tracker, struct readiness readiness)
{
    struct rollout_status *status = &tracker->status;
    AUTO_FREE char *cause =
        xasprintf("%s: %s", str_or(readiness.what, ""), str_or(readiness.error, ""));
    AUTO_PROBLEMS struct problems problems = {0};
    problems_extend(&problems, &tracker->rollout->problems);
    rollout_status_clear(status);
    if (readiness.state == WATCHES_FORBIDDEN) {
        problems_add(&problems, rollout_ref(tracker->rollout), "Forbidden", "%s", cause);
    } else if (readiness.state == WATCHES_UNREADABLE) {
        say(status, "Unreadable", cause);
    } else if (readiness.state == WATCHES_NO_ISTIO) {
        say(status, "IstioNotInstalled", "the cluster does not serve networking.istio.io/v1beta1");
        status->no_istio = status->settled = true;
    } else {
        say(status, "Loading", "its ReplicaSets and Istio objects are being read");
    }
    file(tracker, &problems);
}

static void
say_verdict(struct tracker *tracker, const struct routing *routing, struct verdict verdict,
            struct problems *problems)
{
    struct rollout_status *status = &tracker->status;
    if (verdict.kind == VERDICT_AWAIT_ARGO) {
        say(status, "AwaitingArgo", "Argo's status does not yet have this weight and these hashes");
    } else if (verdict.kind == VERDICT_DELAY) {
        say(status, "GuardDelay", "the routing is wrong, but not yet for rollouts.guard_delay");
    } else if (verdict.kind == VERDICT_BACK_OFF) {
        problems_add(problems, rollout_ref(tracker->rollout), "WriteReverted",
                     "another writer has reverted %s %d times running, so meshlet now writes it "
                     "only every few minutes; have the other leave weights, subset labels and "
                     "managed routes alone",
                     routing->writes[0].target->key, GUARD_REVERTS);
    } else if (verdict.kind == VERDICT_REST && routing->n_writes) {
        bool observing = tracker->role == ROLE_OBSERVER;
        say(status, observing ? "ObserveOnly" : "NoLease",
            observing ? "the routing differs, and this node only observes"
                      : "without Redis, traffic is only ever taken off the canary");
    } else {
        say(status, "", decision_rule_description(routing->decision.rule));
    }
}

/* A hold means that routing is still to come, unless there are no pods to route to.  The end of a
 * deletion is worth waiting for only if there will be something to clean up. */
static bool
is_settled(const struct tracker *tracker, const struct routing *routing)
{
    const struct rollout *rollout = tracker->rollout;
    if (rollout->meta.deleting) {
        return !tracker->former;
    }
    return !routing->problems.count && !routing->n_writes &&
           (!routing->decision.hold || !rollout->replicas);
}

void
rollout_status_from_plan(struct tracker *tracker, const struct routing *routing,
                         struct verdict verdict)
{
    struct rollout_status *status = &tracker->status;
    const struct decision *decision = &routing->decision;
    rollout_status_clear(status);
    status->rule = decision->rule;
    status->live_weight = routing->live_weight;
    status->weight =
        decision->hold || routing->problems.count ? routing->live_weight : decision->weight;
    status->settled = is_settled(tracker, routing);
    routing_changes(routing, &status->changes);

    AUTO_PROBLEMS struct problems problems = {0};
    problems_extend(&problems, &routing->problems);
    problems_extend(&problems, &tracker->refusal);
    if (decision->hold) {
        say(status, decision->hold->reason, decision->hold->detail);
    } else {
        say_verdict(tracker, routing, verdict, &problems);
    }
    file(tracker, &problems);
}

static void
set_weight(json_object *row, const char *name, int weight)
{
    js_set(row, name, weight < 0 ? NULL : json_object_new_int(weight));
}

static void
add_routing(json_object *row, const struct tracker *tracker)
{
    const struct rollout_status *status = &tracker->status;
    js_set_string(row, "mode", routing_mode_name(tracker->mode));
    set_weight(row, "weight", status->weight);
    set_weight(row, "live_weight", status->live_weight);
    js_set_string(row, "reason", str_or(status->reason, ""));
    js_set_string(row, "detail", str_or(status->detail, ""));
    js_set_string(row, "rule", decision_rule_name(status->rule));
    js_set(row, "changes", js_from_strlist(&status->changes));
    js_set_string(row, "role", role_name(tracker->role));
    js_set_string(row, "leader", tracker->lease ? str_or(lease_holder(tracker->lease), "") : "");
}

json_object *
rollout_status_to_json(const struct tracker *tracker)
{
    const struct rollout *rollout = tracker->rollout;
    const struct node_cache *cache = local_cache(tracker->job->context->local);
    struct rollout_options options = rollouts_options_in_force(tracker->job);
    if (!rollout) {
        return NULL;
    }
    struct index_entry entry = index_lookup(rollout, cache, &options);
    if (entry.ignored) {
        return NULL;
    }
    AUTO_STRLIST struct strlist services = {0};
    index_services(rollout, cache, &services);

    json_object *row = json_object_new_object();
    js_set_string(row, "namespace", tracker->ns);
    js_set_string(row, "name", tracker->name);
    js_set_string(row, "identity", str_or(entry.identity, ""));
    js_set_string(row, "env", entry.env);
    js_set(row, "services", js_from_strlist(&services));
    js_set_int(row, "step", (int64_t) rollout_step_index(rollout));
    js_set_int(row, "steps", (int64_t) js_length(rollout_steps(rollout)));
    js_set_string(row, "stable_hash", str_or(js_string(rollout->status, "stableRS"), ""));
    js_set_string(row, "canary_hash", str_or(js_string(rollout->status, "currentPodHash"), ""));
    add_routing(row, tracker);
    return row;
}
