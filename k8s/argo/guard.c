#include "k8s/argo/guard.h"

#include "k8s/util/text.h"

#define BACKOFF_FIRST SECONDS(60)
#define BACKOFF_MOST SECONDS(600)
#define ABORT_BACKOFF_FIRST SECONDS(1)
#define ABORT_BACKOFF_MOST SECONDS(30)

/* Nothing is gained by leaving traffic on a canary that has been given up. */
static bool
is_plain_abort(const struct decision *decision)
{
    return decision->rule == RULE_ABORTED && !decision->dynamic;
}

bool
guard_awaits_argo(const struct rollout *rollout, const struct decision *decision)
{
    json_object *weights = js_object(rollout->status, "canary.weights");
    return !is_plain_abort(decision) &&
           !(rollout_recorded_weight(rollout) == decision->weight &&
             js_is(weights, "canary.podTemplateHash", decision->canary_hash) &&
             js_is(weights, "stable.podTemplateHash", decision->stable_hash));
}

/* Changes whenever we ourselves may want something else, so that this is not taken for a revert. */
static uint64_t
aim_of(const struct rollout *rollout, const struct routing *routing)
{
    const struct decision *decision = &routing->decision;
    const int64_t numbers[] = {
        decision->weight,
        decision->managed,
        decision->arms_live,
        (int64_t) rollout_step_index(rollout),
        js_int(routing->intent.object, "metadata.generation", 0),
    };
    uint64_t aim = hash_bytes(HASH_BASIS, numbers, sizeof numbers);
    const char *strings[] = {
        decision->stable_hash,    decision->canary_hash,
        decision->stable_pin,     decision->canary_pin,
        rollout->stable_service,  strmap_get(&rollout->meta.annotations, ROLLOUT_ROUTER_ANNOTATION),
        js_dump(rollout->canary), js_dump(js_get(rollout->status, "canary.weights.additional")),
    };
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        aim = hash_string(aim, str_or(strings[i], ""));
    }
    return aim;
}

/* The drift is the same as long as it has no new part: each part left has then lasted as long. */
static void
track_drift(struct guard *guard, const struct routing *routing, int64_t now)
{
    AUTO_STRLIST struct strlist changes = {0};
    struct dict drift = {0};
    routing_changes(routing, &changes);
    for (size_t i = 0; i < changes.count; i++) {
        if (!dict_has(&guard->drift, changes.items[i])) {
            guard->drift_since = now;
        }
        dict_put(&drift, changes.items[i], NULL);
    }
    dict_clear(&guard->drift, NULL);
    guard->drift = drift;
}

static void
forget_reverts(struct guard *guard)
{
    guard->written = false;
    guard->reverts = 0;
    guard->resume_at = 0;
    backoff_reset(&guard->backoff);
}

static void
track_reverts(struct guard *guard, const struct guard_input *input, struct rng *rng)
{
    uint64_t aim = aim_of(input->rollout, input->routing);
    if (aim != guard->aim || (guard->written && input->now - guard->written_at >= GUARD_STANDING)) {
        guard->rested &= aim == guard->aim;
        guard->aim = aim;
        forget_reverts(guard);
    }
    if (guard->written && dict_count(&guard->drift)) {
        guard->written = false;
        guard->reverts++;
        if (is_plain_abort(&input->routing->decision)) {
            /* Argo may well revert it, until the abort has reached its own cache. */
            guard->resume_at = input->now + backoff_next(&guard->backoff, rng, ABORT_BACKOFF_FIRST,
                                                         ABORT_BACKOFF_MOST);
        } else if (guard->reverts >= GUARD_REVERTS) {
            guard->resume_at =
                input->now + backoff_next(&guard->backoff, rng, BACKOFF_FIRST, BACKOFF_MOST);
        }
    }
}

struct verdict
guard_judge(struct guard *guard, const struct guard_input *input, struct rng *rng)
{
    const struct routing *routing = input->routing;
    const struct decision *decision = &routing->decision;
    track_drift(guard, routing, input->now);
    if (decision->hold || routing->problems.count) {
        return (struct verdict){VERDICT_REST, NEVER};
    }
    track_reverts(guard, input, rng);

    guard->rested |= !routing->n_writes;

    /* When an experiment ends, Argo takes its arms out of the routes before the status says so. */
    bool argo_may_be_ahead = routing->n_writes && guard->rested && decision->arms_live &&
                             !rollout_has_one_writer(input->rollout);
    bool guarded = (input->mode == MODE_GUARD || argo_may_be_ahead) && !is_plain_abort(decision);
    if (guarded && guard_awaits_argo(input->rollout, decision)) {
        return (struct verdict){VERDICT_AWAIT_ARGO, NEVER};
    }
    if (!routing->n_writes) {
        return (struct verdict){VERDICT_REST, NEVER};
    }
    if (input->now < guard->resume_at) {
        bool contested = guard->reverts >= GUARD_REVERTS;
        return (struct verdict){contested ? VERDICT_BACK_OFF : VERDICT_DELAY, guard->resume_at};
    }
    if (guarded && input->now < guard->drift_since + input->delay) {
        return (struct verdict){VERDICT_DELAY, guard->drift_since + input->delay};
    }
    return (struct verdict){VERDICT_WRITE, NEVER};
}

void
guard_wrote(struct guard *guard, int64_t now)
{
    dict_clear(&guard->drift, NULL);
    guard->written = true;
    guard->written_at = now;
}

void
guard_clear(struct guard *guard)
{
    dict_clear(&guard->drift, NULL);
    *guard = (struct guard){0};
}
