/* When the writes of a plan may go out.  A state machine: plans and the time in, a verdict out.
 *
 * In guard mode Argo is writing too, and it writes Istio before its status.  So a difference is
 * repaired only once Argo's status agrees with us, and the difference has outlasted a delay.  In
 * both modes a write that somebody keeps reverting is not fought over. */
#pragma once

#include "k8s/argo/routing.h"
#include "k8s/util/backoff.h"
#include "k8s/util/scalar.h"

#define GUARD_REVERTS 3
#define GUARD_STANDING SECONDS(60) /* A write that lasts this long was not reverted. */

/* All zeroes is the start. */
struct guard {
    struct dict drift; /* The set of changes that have been due since 'drift_since'. */
    int64_t drift_since;

    uint64_t aim; /* Stands for the decision that the rest is about. */
    bool rested;  /* The routing has been found to be so. */
    bool written; /* Its writes went through at 'written_at', and still stand. */
    int64_t written_at;
    unsigned reverts;
    struct backoff backoff;
    int64_t resume_at;
};

enum verdict_kind {
    VERDICT_REST, /* There is nothing to write. */
    VERDICT_WRITE,
    VERDICT_AWAIT_ARGO,
    VERDICT_DELAY,
    VERDICT_BACK_OFF,
};

struct verdict {
    enum verdict_kind kind;
    int64_t until; /* When to ask again though nothing has changed, or NEVER. */
};

struct guard_input {
    const struct rollout *rollout;
    const struct routing *routing; /* Made from objects that include our own writes. */
    enum routing_mode mode;        /* MODE_GUARD or MODE_DRIVE. */
    int64_t delay;
    int64_t now;
};

/* Asking twice about the same state does no harm. */
struct verdict guard_judge(struct guard *, const struct guard_input *, struct rng *);

/* Every write of the plan last judged has been accepted. */
void guard_wrote(struct guard *, int64_t now);
void guard_clear(struct guard *);

/* True if guard mode would hold back because Argo's status says otherwise. */
bool guard_awaits_argo(const struct rollout *, const struct decision *);
