#include "k8s/argo/guard.h"

#include "tests/unit/k8s/argo/rig.h"

#define DELAY SECONDS(20)
#define RECORDED(weight, hash)                                                                     \
    "{'canary': {'weights': {'stable': {'podTemplateHash': 'old'},"                                \
    " 'canary': {'weight': " #weight ", 'podTemplateHash': '" hash "'}}}}"

struct bench {
    struct rig rig;
    struct guard guard;
    struct rng rng;
    enum routing_mode mode;
    int64_t until;
};

static void
bench_clear(struct bench *bench)
{
    rig_finish(&bench->rig);
    guard_clear(&bench->guard);
}

#define AUTO_BENCH __attribute__((cleanup(bench_clear)))

/* Judges, and writes if it may. */
static enum verdict_kind
at(struct bench *bench, int64_t now)
{
    const struct routing *routing = rig_plan(&bench->rig);
    struct guard_input input = {bench->rig.rollout, routing, bench->mode, DELAY, now};
    struct verdict verdict = guard_judge(&bench->guard, &input, &bench->rng);
    CHECK_INT(guard_judge(&bench->guard, &input, &bench->rng).until, verdict.until);
    bench->until = verdict.until;
    if (verdict.kind == VERDICT_WRITE) {
        rig_write(&bench->rig);
        guard_wrote(&bench->guard, now);
    }
    return verdict.kind;
}

static void
reset(struct bench *bench)
{
    rig_toy_set(&bench->rig, 0);
}

TEST(guard_needs_argo_to_agree)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_GUARD};
    CHECK_INT(at(&bench, 0), VERDICT_AWAIT_ARGO);
    rig_status(&bench.rig, RECORDED(0, "new"));
    CHECK_INT(at(&bench, 2 * DELAY), VERDICT_AWAIT_ARGO);
    rig_status(&bench.rig, RECORDED(20, "other"));
    CHECK_INT(at(&bench, 3 * DELAY), VERDICT_AWAIT_ARGO);
    rig_status(&bench.rig, RECORDED(20, "new"));
    CHECK_INT(at(&bench, 4 * DELAY), VERDICT_WRITE);
    CHECK_INT(at(&bench, 4 * DELAY), VERDICT_REST);
}

TEST(only_the_same_drift_ripens)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_GUARD};
    rig_status(&bench.rig, RECORDED(20, "new"));
    CHECK_INT(at(&bench, 1000), VERDICT_DELAY);
    CHECK_INT(bench.until, 1000 + DELAY);

    rig_toy_set(&bench.rig, 50);
    CHECK_INT(at(&bench, 1000 + DELAY), VERDICT_DELAY);
    js_set_bool(rig_get(&bench.rig, "VirtualService shop/vs"), "unrelated", true);
    CHECK_INT(at(&bench, 999 + 2 * DELAY), VERDICT_DELAY);
    CHECK_INT(at(&bench, 1000 + 2 * DELAY), VERDICT_WRITE);
}

TEST(a_drift_that_went_away_starts_again)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_GUARD};
    rig_status(&bench.rig, RECORDED(20, "new"));
    CHECK_INT(at(&bench, 0), VERDICT_DELAY);
    rig_toy_set(&bench.rig, 20);
    CHECK_INT(at(&bench, 1), VERDICT_REST);
    reset(&bench);
    CHECK_INT(at(&bench, DELAY), VERDICT_DELAY);
}

TEST(only_a_plain_abort_skips_both_conditions)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_GUARD};
    rig_toy_set(&bench.rig, 20);
    rig_status(&bench.rig, RECORDED(20, "new"));
    rig_status(&bench.rig, "{'abort': true}");
    rig_canary(&bench.rig, "{'dynamicStableScale': true}");
    CHECK_INT(at(&bench, 0), VERDICT_AWAIT_ARGO);
    rig_canary(&bench.rig, "{'dynamicStableScale': false}");
    CHECK_INT(at(&bench, 0), VERDICT_WRITE);
}

TEST(three_reverts_running_back_off)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_DRIVE};
    for (int64_t now = 0; now < GUARD_REVERTS; now++) {
        CHECK_INT(at(&bench, now), VERDICT_WRITE);
        CHECK_INT(at(&bench, now), VERDICT_REST);
        reset(&bench);
    }
    CHECK_INT(at(&bench, 10), VERDICT_BACK_OFF);
    int64_t resume = bench.until;
    CHECK(resume >= SECONDS(30) && resume <= SECONDS(61));
    CHECK_INT(at(&bench, resume - 1), VERDICT_BACK_OFF);
    CHECK_INT(at(&bench, resume), VERDICT_WRITE);
    reset(&bench);
    CHECK_INT(at(&bench, resume), VERDICT_BACK_OFF);
    CHECK(bench.until >= resume + SECONDS(60));

    rig_toy_set(&bench.rig, 50);
    rig_status(&bench.rig, "{'abort': true}");
    CHECK_INT(at(&bench, resume), VERDICT_WRITE);
}

TEST(a_reverted_abort_is_written_again_within_seconds)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_GUARD};
    rig_status(&bench.rig, "{'abort': true}");
    rig_toy_set(&bench.rig, 20);
    int64_t now = 0;
    for (int reverts = 1; reverts <= 10; reverts++) {
        CHECK_INT(at(&bench, now), VERDICT_WRITE);
        rig_toy_set(&bench.rig, 20);
        CHECK_INT(at(&bench, now), reverts < GUARD_REVERTS ? VERDICT_DELAY : VERDICT_BACK_OFF);
        CHECK(bench.until - now <= SECONDS(reverts == 1 ? 1 : 30));
        now = bench.until;
    }
}

TEST(during_an_experiment_drive_lets_argo_go_first)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_DRIVE};
    rig_status(&bench.rig, RECORDED(20, "new"));
    rig_status(&bench.rig, "{'canary': {'currentExperiment': 'e'}}");
    CHECK_INT(at(&bench, 0), VERDICT_WRITE);
    CHECK_INT(at(&bench, 0), VERDICT_REST);
    reset(&bench);
    CHECK_INT(at(&bench, 1), VERDICT_DELAY);
    CHECK_INT(at(&bench, 1 + DELAY), VERDICT_WRITE);
}

TEST(a_write_that_stood_was_not_reverted)
{
    AUTO_BENCH struct bench bench = {.rig = rig_toy(), .mode = MODE_DRIVE};
    for (int64_t i = 0; i <= GUARD_REVERTS; i++) {
        CHECK_INT(at(&bench, i * GUARD_STANDING), VERDICT_WRITE);
        reset(&bench);
    }
}
