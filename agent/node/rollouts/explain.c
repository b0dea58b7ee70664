#include "agent/node/rollouts/explain.h"

#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/node/rollouts/fetch.h"
#include "agent/node/rollouts/kinds.h"
#include "agent/node/rollouts/options.h"
#include "agent/node/rollouts/tracker.h"
#include "istio/backend.h"
#include "k8s/report/explanation.h"
#include "k8s/util/text.h"

struct inquiry {
    struct call call;
    const struct job_context *job;
    struct shared_budget *reads;
    const struct dict *trackers;
    struct calls calls;
    struct rollout_fetch *fetch;
    enum routing_mode mode;
    json_object *explanation;
    explain_done_fn *done;
    void *aux;
};

static void
inquiry_destroy(struct call *call)
{
    struct inquiry *inquiry = CONTAINER_OF(call, struct inquiry, call);
    calls_cancel(&inquiry->calls);
    rollout_fetch_destroy(inquiry->fetch);
    json_object_put(inquiry->explanation);
    free(inquiry);
}

static void
answer(struct inquiry *inquiry)
{
    call_leave(&inquiry->call);
    inquiry->done(inquiry->aux, STEAL(inquiry->explanation));
    inquiry_destroy(&inquiry->call);
}

/* All zeroes if this node does not track the Rollout. */
static struct tracker_state
local_state_of(const struct inquiry *inquiry, const struct rollout *rollout)
{
    const struct tracker *tracker = dict_get(inquiry->trackers, rollout->meta.key);
    return tracker ? tracker_state(tracker) : (struct tracker_state){0};
}

static void
explain_decision(json_object *out, const struct rollout *rollout, const struct routing *routing)
{
    const struct decision *decision = &routing->decision;
    json_object *intent = routing->intent.object;
    if (intent) {
        explanation_step(out, "intent", js_is(intent_condition(intent), "status", "True"),
                         "Argo asks for %d%%, and %lld%% was last found in force",
                         routing->intent.weight, (long long) js_int(intent, "status.weight", 0));
    }
    if (decision->rule != RULE_NONE) {
        explanation_step(out, "pods", decision->spare <= decision->weight,
                         "%lld wanted; stable %s has %lld available, canary %s has %lld",
                         (long long) rollout->replicas, decision->stable_hash,
                         (long long) decision->stable_available, str_or(decision->canary_hash, "-"),
                         (long long) decision->canary_available);
        explanation_step(out, "rule", true, "%s, at step %zu of %zu: %s; the canary's weight is %d",
                         decision_rule_name(decision->rule), rollout_step_index(rollout),
                         js_length(rollout_steps(rollout)),
                         decision_rule_description(decision->rule), decision->weight);
    }
    if (decision->hold) {
        explanation_step(out, "hold", false, "%s: %s", reason_name(decision->hold->reason),
                         decision->hold->detail);
        explanation_advise_for(out, decision->hold->reason);
    }
    for (size_t i = 0; i < routing->problems.count; i++) {
        const struct problem *problem = &routing->problems.items[i];
        explanation_step(out, "problem", false, "%s: %s", reason_name(problem->code),
                         problem->message);
        explanation_advise_for(out, problem->code);
    }
    AUTO_STRLIST struct strlist changes = {0};
    routing_changes(routing, &changes);
    for (size_t i = 0; i < changes.count; i++) {
        explanation_step(out, "due", false, "%s", changes.items[i]);
    }
}

static void
conclude_drift(const struct inquiry *inquiry, const struct rollout *rollout,
               const struct routing *routing)
{
    json_object *out = inquiry->explanation;
    struct tracker_state here = local_state_of(inquiry, rollout);
    if (inquiry->mode == MODE_OBSERVE) {
        explanation_conclude(out, false, "The routing differs, and is only observed.");
        explanation_advise_for(out, REASON_OBSERVE_ONLY);
    } else if (inquiry->mode == MODE_GUARD && guard_awaits_argo(rollout, &routing->decision)) {
        explanation_conclude(out, false,
                             "The routing differs, but Argo's status does not yet have this "
                             "weight and these hashes (AwaitingArgo).");
        explanation_advise_for(out, REASON_AWAITING_ARGO);
    } else if (here.role >= ROLE_LEADER && here.hold.reason) {
        explanation_conclude(out, false, "The routing differs (%s): %s.",
                             reason_name(here.hold.reason), here.hold.detail);
        explanation_advise_for(out, here.hold.reason);
    } else {
        explanation_conclude(out, false, "The routing differs, and is the leader's to write.");
        explanation_advise(out, "If that lasts, ask meshlet on the leader's node.");
    }
}

/* Only the leader follows Consul, so its answer in the intent has the last word. */
static void
conclude_by_intent(json_object *out, json_object *intent)
{
    json_object *condition = intent_condition(intent);
    if (js_is(condition, "status", "True")) {
        explanation_conclude(out, true, "The routing is as it should be: %lld%% to the canary.",
                             (long long) js_int(intent, "status.weight", 0));
    } else if (condition) {
        explanation_conclude(out, false, "The intent is not in force (%s): %s.",
                             str_or(js_string(condition, "reason"), ""),
                             str_or(js_string(condition, "message"), ""));
        explanation_advise_for(out, reason_find(str_or(js_string(condition, "reason"), "")));
    } else {
        explanation_conclude(out, false,
                             "The leader has yet to answer the intent, and Argo waits.");
        explanation_advise(out, "If that lasts, ask meshlet on the leader's node.");
    }
}

static void
conclude(const struct inquiry *inquiry, const struct rollout *rollout,
         const struct routing *routing)
{
    json_object *out = inquiry->explanation;
    const struct hold *hold = routing->decision.hold;
    if (routing->problems.count) {
        explanation_conclude(out, false, "Nothing is written while it has a problem.");
    } else if (rollout->router.consul_service && routing->intent.object) {
        conclude_by_intent(out, routing->intent.object);
    } else if (hold) {
        explanation_conclude(out, false, "The routing stays as it is, because %s.", hold->detail);
    } else if (routing->n_writes) {
        conclude_drift(inquiry, rollout, routing);
    } else {
        explanation_conclude(out, true, "The routing is as it should be: %d%% to the canary.",
                             routing->decision.weight);
    }
}

static void
on_fetched(void *aux, const struct routing_inputs *inputs, const struct fetch_failure *failure)
{
    struct inquiry *inquiry = aux;
    json_object *out = inquiry->explanation;
    if (failure) {
        explanation_step(out, "objects", false, "%s", failure->message);
        explanation_conclude(out, false, "Not all of its objects can be read.");
        explanation_advise_for(out, failure->over_budget ? REASON_OVER_BUDGET : REASON_UNREADABLE);
    } else {
        AUTO_ROUTING struct routing routing = routing_plan(&istio_backend, inputs);
        explain_decision(out, inputs->rollout, &routing);
        conclude(inquiry, inputs->rollout, &routing);
    }
    answer(inquiry);
}

static void
explain_role(const struct inquiry *inquiry, const struct rollout *rollout)
{
    json_object *out = inquiry->explanation;
    struct tracker_state here = local_state_of(inquiry, rollout);
    if (!rollouts_are_on(inquiry->job)) {
        explanation_step(out, "node", false, "redis.url is not set, so this node does not route");
        explanation_advise(out, "Set redis.url.");
    } else if (!here.name) {
        explanation_step(out, "node", true, "none of its pods is here, so other nodes route it");
    } else if (here.candidate) {
        const char *holder = candidate_holder(here.candidate);
        explanation_step(out, "lease", holder != NULL, "%s holds it; this node's role is %s",
                         str_or(holder, "nobody"), role_name(here.role));
    }
    if (here.name && !here.has_pod) {
        explanation_step(
            out, "node", true,
            "none of its pods is left here; this node leads until the routing has settled");
    }
}

/* Returns false, after concluding, if the Rollout is not routed at all. */
static bool
explain_mode(struct inquiry *inquiry, const struct rollout *rollout)
{
    json_object *out = inquiry->explanation;
    struct rollout_options options = rollouts_options_in_force(inquiry->job->settings);
    struct index_entry entry = index_lookup(rollout, local_cache(inquiry->job->local), &options);
    if (entry.ignored) {
        explanation_step(out, "index", false, "%s", entry.ignored);
        explanation_conclude(out, false, "It is ignored, because %s.", entry.ignored);
        return false;
    }
    explanation_step(out, "index", true, "identity %s, environment %s",
                     str_or(entry.identity, "(none)"), entry.env);

    inquiry->mode = rollout_mode(rollout, options.mode);
    if (inquiry->mode == MODE_NONE) {
        explanation_step(out, "mode", false, "%s",
                         rollout->blue_green ? "it is blue-green" : "it names no Istio objects");
        explanation_conclude(out, false, "It is indexed, but not routed.");
        if (rollout->hashicorp_plugin) {
            explanation_advise(
                out, "Its plugin hashicorp/consul needs consul-k8s. Replace it by \"" ROLLOUT_PLUGIN
                     ": {consul: {service: NAME}}\", and delete its ServiceResolver and "
                     "ServiceSplitter.");
        } else {
            explanation_advise_for(out, REASON_NOT_ROUTED);
        }
        return false;
    }
    const char *source = options.mode == inquiry->mode && options.mode <= MODE_OBSERVE
                             ? "this node's rollouts.mode or sync.dry_run"
                         : rollout->form == FORM_PLUGIN     ? "the plugin " ROLLOUT_PLUGIN
                         : rollout->form == FORM_ANNOTATION ? ROLLOUT_ROUTER_ANNOTATION
                         : rollout->own_mode != MODE_NONE   ? ROLLOUT_MODE_ANNOTATION
                                                            : "rollouts.mode";
    explanation_step(out, "mode", inquiry->mode != MODE_OFF, "%s, from %s",
                     routing_mode_name(inquiry->mode), source);
    if (inquiry->mode == MODE_OFF) {
        explanation_conclude(out, false, "Its routing mode is off.");
    }
    return inquiry->mode != MODE_OFF;
}

static void
on_rollout(void *aux, const struct kube_reply *reply)
{
    struct inquiry *inquiry = aux;
    if (reply->error) {
        explanation_step(inquiry->explanation, "rollout", false, "%s", reply->error);
        if (reply->outcome == OUTCOME_ABSENT) {
            explanation_conclude(inquiry->explanation, false, "There is no such Rollout.");
        } else {
            explanation_conclude(inquiry->explanation, false, "The Rollout cannot be read.");
            explanation_advise_for(inquiry->explanation, REASON_UNREADABLE);
        }
        answer(inquiry);
        return;
    }
    struct rollout *rollout = rollout_parse(reply->body);
    if (explain_mode(inquiry, rollout)) {
        explain_role(inquiry, rollout);
        inquiry->fetch =
            rollout_fetch_create(inquiry->job->kube, inquiry->reads, rollout, on_fetched, inquiry);
    } else {
        answer(inquiry);
    }
    rollout_release(rollout);
}

void
rollout_explain(const struct job_context *job, struct shared_budget *reads,
                const struct dict *trackers, const char *ns, const char *name, struct calls *calls,
                explain_done_fn *done, void *aux)
{
    struct inquiry *inquiry = xmalloc(sizeof *inquiry);
    *inquiry = (struct inquiry){
        .job = job,
        .reads = reads,
        .trackers = trackers,
        .explanation = explanation_create("Rollout", ns, name),
        .done = done,
        .aux = aux,
    };
    call_join(&inquiry->call, calls, inquiry_destroy);
    kube_get(inquiry->job->kube, &inquiry->calls, &kube_rollouts, ns, name, on_rollout, inquiry);
}
