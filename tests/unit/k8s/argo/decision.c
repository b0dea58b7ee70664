#include "tests/unit/k8s/argo/rig.h"

#define DYNAMIC "{'dynamicStableScale': true}"
#define WAS(weight)                                                                                \
    "'canary': {'weights': {'canary': {'weight': " #weight ", 'podTemplateHash': 'x'}}}"
#define AT(index) "{'currentStepIndex': " #index "}"
#define SCALED(scale)                                                                              \
    "{'steps': [{'setWeight': 5}, {'setCanaryScale': " scale "}, {'setWeight': 30}]}"
#define THRESHOLD(type, value)                                                                     \
    "{'replicaProgressThreshold': {'type': '" type "', 'value': " #value "}}"
#define THREE_WEIGHTS "'steps': [{'setWeight': 20}, {'setWeight': 50}, {'setWeight': 80}]"
#define WALK_BACK "{'dynamicStableScale': true, " THREE_WEIGHTS "}"

struct size {
    int wanted, available;
};

/* The canary has all the traffic at first, so that no row is limited by what it has now. */
static const struct row {
    const char *canary, *status;
    struct size stable, fresh;
    const char *outcome;
} rows[] = {
    {"{}", "{}", {10, 10}, {2, 2}, "Step 20"},
    {"{}", AT(1), {10, 10}, {2, 2}, "Step 20"},
    {"{}", AT(-4), {10, 10}, {2, 2}, "Step 20"},
    {"{}", AT(2), {10, 10}, {5, 5}, "Step 50"},
    {"{}", AT(4), {10, 10}, {10, 10}, "StepsDone 100"},
    {"{}", AT(99), {10, 10}, {10, 10}, "StepsDone 100"},
    {"{'steps': [{'pause': {}}]}", "{}", {10, 10}, {0, 1}, "Scaling 0"},
    {"{'steps': [{'setWeight': 250}]}", "{}", {10, 10}, {10, 10}, "Step 100"},
    {"{'steps': [{'setWeight': -5}], 'replicaProgressThreshold': {'type': 'Pods', 'value': 1}}",
     "{}",
     {10, 10},
     {1, 1},
     "Step 0"},
    {"{'steps': null}", "{}", {10, 10}, {10, 10}, "NoSteps 0"},
    {"{}", AT(2), {10, 10}, {5, 0}, "NoCanaryPods 0"},
    {"{}", "{'currentPodHash': 'absent'}", {10, 10}, {2, 2}, "NoCanaryPods 0"},

    /* The desired count. */
    {"{}", "{}", {10, 10}, {2, 1}, "Scaling 0"},
    {"{}", AT(2), {10, 10}, {5, 4}, "Scaling 20"},
    {"{}", AT(2), {10, 10}, {6, 5}, "Scaling 20"},
    {"{}", AT(2), {10, 10}, {5, 6}, "Scaling 20"},
    {"{}", AT(2), {9, 9}, {5, 5}, "Scaling 20"},
    {"{}", AT(4), {10, 10}, {10, 9}, "Scaling 50"},
    {DYNAMIC, AT(2), {5, 5}, {5, 5}, "Step 50"},
    {THRESHOLD("Pods", 3), AT(2), {10, 10}, {5, 3}, "Step 50"},
    {THRESHOLD("Pods", 3), AT(2), {10, 10}, {5, 2}, "Scaling 20"},
    {THRESHOLD("Percent", 60), AT(2), {10, 10}, {5, 3}, "Step 50"},
    {THRESHOLD("Percent", 61), AT(2), {10, 10}, {5, 3}, "Scaling 20"},
    {THRESHOLD("Pods", 3), AT(2), {9, 9}, {5, 3}, "Scaling 20"},
    {THRESHOLD("Percent", 0), AT(2), {10, 10}, {5, 1}, "Step 50"},
    {THRESHOLD("Pods", 6), AT(2), {10, 10}, {5, 5}, "Scaling 20"},
    {"{'minPodsPerReplicaSet': 12}", "{}", {10, 10}, {10, 10}, "Step 20"},
    {"{'minPodsPerReplicaSet': 12}", "{}", {10, 10}, {12, 10}, "Scaling 0"},
    {"{'minPodsPerReplicaSet': 12}", "{}", {10, 10}, {12, 12}, "Step 20"},
    {"{'minPodsPerReplicaSet': 3}", "{}", {10, 10}, {3, 3}, "Step 20"},
    {"{'minPodsPerReplicaSet': 3}", "{}", {10, 10}, {2, 2}, "Scaling 0"},
    {SCALED("{'replicas': 7}"), AT(2), {10, 10}, {7, 7}, "Step 30"},
    {SCALED("{'replicas': 7}"), AT(2), {10, 10}, {3, 3}, "Scaling 5"},
    {SCALED("{'weight': 41}"), AT(2), {10, 10}, {5, 5}, "Step 30"},
    {SCALED("{'matchTrafficWeight': true}"), AT(2), {10, 10}, {3, 3}, "Step 30"},
    {SCALED("{'replicas': 1}"), AT(3), {10, 10}, {1, 1}, "Scaling 30"},
    {SCALED("{'replicas': 1}"), AT(3), {10, 10}, {10, 10}, "StepsDone 100"},

    /* Promotion, and going back. */
    {"{}", "{'stableRS': 'new'}", {10, 10}, {10, 10}, "Promoted 0"},
    {"{}", "{'stableRS': 'new', 'abort': true}", {10, 10}, {10, 5}, "Promoted 0"},
    {"{}", "{'stableRS': 'new'}", {10, 10}, {10, 4}, "StableNotReady"},
    {DYNAMIC, "{'stableRS': 'new'}", {0, 0}, {10, 9}, "StableNotReady"},
    {DYNAMIC, "{'currentPodHash': 'old', " WAS(50) "}", {10, 7}, {0, 0}, "RollingBack 50"},
    {DYNAMIC, "{'currentPodHash': 'old', " WAS(20) "}", {10, 4}, {0, 0}, "StableNotReady"},
    {DYNAMIC, "{'currentPodHash': 'old', " WAS(50) "}", {10, 10}, {0, 0}, "Promoted 0"},
    {"{}", "{'promoteFull': true}", {10, 10}, {10, 3}, "PromoteFull 0"},
    {"{}", "{'promoteFull': true, " WAS(20) "}", {10, 10}, {10, 3}, "PromoteFull 20"},
    {DYNAMIC, "{'promoteFull': true}", {10, 10}, {10, 3}, "PromoteFull 30"},
    {DYNAMIC, "{'promoteFull': true}", {0, 0}, {12, 12}, "PromoteFull 100"},

    /* Aborts. */
    {"{}", "{'abort': true, 'promoteFull': true}", {10, 5}, {5, 5}, "Aborted 0"},
    {"{}", "{'abort': true, 'observedGeneration': '2'}", {4, 4}, {5, 5}, "Aborted 0"},
    {"{}",
     "{'abort': true, 'conditions': [{'type': 'InvalidSpec', 'status': 'True'}]}",
     {10, 10},
     {5, 5},
     "Aborted 0"},
    {DYNAMIC, "{'abort': true, 'observedGeneration': '2'}", {10, 10}, {5, 5}, "SpecNotObserved"},
    {"{}", "{'abort': true}", {10, 4}, {5, 5}, "StableNotReady"},
    {WALK_BACK, "{'abort': true}", {10, 2}, {8, 8}, "Aborted 80"},
    {WALK_BACK, "{'abort': true, " WAS(80) "}", {10, 4}, {8, 8}, "Aborted 80"},
    {WALK_BACK, "{'abort': true, " WAS(80) "}", {10, 5}, {8, 8}, "Aborted 50"},
    {WALK_BACK, "{'abort': true, " WAS(20) "}", {10, 9}, {8, 8}, "Aborted 20"},
    {WALK_BACK, "{'abort': true, " WAS(20) "}", {10, 9}, {2, 2}, "Aborted 10"},
    {"{'dynamicStableScale': true, 'abortScaleDownDelaySeconds': 0, " THREE_WEIGHTS "}",
     "{'abort': true, " WAS(80) "}",
     {10, 10},
     {8, 8},
     "Aborted 50"},

    /* Holds. */
    {"{}", "{}", {10, 8}, {2, 2}, "Step 20"},
    {"{}", "{}", {10, 7}, {2, 2}, "StableNotReady"},
    {"{}", "{}", {10, 5}, {2, 0}, "NoCanaryPods 0"},
    {"{}", "{}", {10, 4}, {2, 0}, "StableNotReady"},
    {"{}", "{}", {7, 10}, {2, 2}, "StableNotReady"},
    {"{}", "{'stableRS': 'absent'}", {10, 10}, {2, 2}, "StableMissing"},
    {"{}", "{'stableRS': ''}", {10, 10}, {2, 2}, "NoStableRevision"},
    {"{}", "{'observedGeneration': '2'}", {10, 10}, {2, 2}, "SpecNotObserved"},
    {"{}", "{'observedGeneration': null}", {10, 10}, {2, 2}, "SpecNotObserved"},
    {"{}",
     "{'conditions': [{'type': 'InvalidSpec', 'status': 'True'}]}",
     {10, 10},
     {2, 2},
     "InvalidSpec"},
    {"{}",
     "{'conditions': [{'type': 'InvalidSpec', 'status': 'False'}]}",
     {10, 10},
     {2, 2},
     "Step 20"},
};

static char *
outcome(struct rig *rig)
{
    const struct decision *decision = &rig_plan(rig)->decision;
    CHECK_INT(rig->routing.problems.count, 0);
    CHECK(!decision->hold || !rig->routing.n_writes);
    return decision->hold
               ? xstrdup(reason_name(decision->hold->reason))
               : xasprintf("%s %d", decision_rule_name(decision->rule), decision->weight);
}

#define CHECK_OUTCOME(rig, wanted)                                                                 \
    do {                                                                                           \
        AUTO_FREE char *got_ = outcome(rig);                                                       \
        CHECK_STR(got_, wanted);                                                                   \
    } while (0)

TEST(table)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        const struct row *row = &rows[i];
        AUTO_RIG struct rig rig = rig_toy();
        rig_toy_set(&rig, 100);
        rig_canary(&rig, row->canary);
        rig_status(&rig, row->status);
        rig_scale(&rig, "old", row->stable.wanted, row->stable.available);
        rig_scale(&rig, "new", row->fresh.wanted, row->fresh.available);
        AUTO_FREE char *got = outcome(&rig);
        AUTO_FREE char *numbered = xasprintf("row %zu: %s", i, got);
        AUTO_FREE char *wanted = xasprintf("row %zu: %s", i, row->outcome);
        CHECK_STR(numbered, wanted);
    }
}

TEST(weight_moves_onto_a_service_only_once_it_selects_no_other_revision)
{
    static const struct {
        const char *status, *stable, *canary;
        bool alone;
        int live;
        const char *outcome;
    } cases[] = {
        {"{'stableRS': 'new'}", "old", "new", true, 100, "ServiceNotSwitched"},
        {"{'stableRS': 'new'}", "new", "new", true, 100, "Promoted 0"},
        {"{'stableRS': 'new'}", NULL, "new", true, 100, "Promoted 0"},
        {"{'abort': true}", "older", "new", true, 20, "ServiceNotSwitched"},
        {AT(4), "older", "new", true, 20, "StepsDone 100"},
        {AT(4), "old", "old", true, 0, "ServiceNotSwitched"},
        {AT(4), "old", "old", true, 20, "ServiceNotSwitched"},
        {AT(4), "old", "given-up", false, 20, "ServiceNotSwitched"},
        {AT(4), "old", "given-up", true, 20, "StepsDone 0"},
        {"{'abort': true}", "old", "given-up", false, 20, "Aborted 0"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_RIG struct rig rig = rig_toy();
        rig_status(&rig, cases[i].status);
        rig_scale(&rig, "new", 10, 10);
        rig_select(&rig, "live", cases[i].stable);
        rig_select(&rig, "next", cases[i].canary);
        rig_toy_set(&rig, cases[i].live);
        if (cases[i].alone) {
            rig_use_annotation(&rig);
        }
        CHECK_OUTCOME(&rig, cases[i].outcome);
    }
}

TEST(no_weight_moves_onto_a_service_that_does_not_exist)
{
    AUTO_RIG struct rig rig = rig_toy(), other = rig_toy();
    rig_select(&rig, "live", "old");
    CHECK_OUTCOME(&rig, "ServiceMissing");

    rig_select(&other, "next", "new");
    rig_toy_set(&other, 100);
    rig_status(&other, "{'abort': true}");
    CHECK_OUTCOME(&other, "ServiceMissing");
}

TEST(a_short_stable_holds_only_what_would_add_to_its_share)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_scale(&rig, "old", 10, 0);
    CHECK_OUTCOME(&rig, "Step 20");
    rig_toy_set(&rig, 21);
    CHECK_OUTCOME(&rig, "StableNotReady");
}

TEST(a_canary_that_is_scaling_gets_no_more_than_it_has_or_can_carry)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_status(&rig, AT(4));
    rig_scale(&rig, "new", 10, 1);
    CHECK_OUTCOME(&rig, "Scaling 10");
    CHECK_INT(rig.routing.decision.managed, MANAGED_REPLAYED);
    rig_toy_set(&rig, 40);
    CHECK_OUTCOME(&rig, "Scaling 40");

    rig_patch(&rig, "spec", "{'rollbackWindow': {'revisions': 3}}");
    CHECK_INT(rig_plan(&rig)->decision.managed, MANAGED_UNTOUCHED);
    ((struct replica_set *) dict_get(&rig.replica_sets, "new"))->created = 1;
    CHECK_INT(rig_plan(&rig)->decision.managed, MANAGED_REPLAYED);

    /* The recorded weight is that of an earlier canary. */
    rig_toy_set(&rig, 0);
    rig_status(&rig, "{'promoteFull': true, " WAS(50) "}");
    CHECK_OUTCOME(&rig, "PromoteFull 10");
}

TEST(holds_from_the_spec_and_metadata)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_patch(&rig, "spec", "{'replicas': 0}");
    CHECK_OUTCOME(&rig, "ZeroReplicas");

    rig_patch(&rig, "spec", "{'replicas': null, 'workloadRef': {'name': 'web'}}");
    rig_scale(&rig, "old", 1, 1);
    rig_scale(&rig, "new", 1, 1);
    CHECK_OUTCOME(&rig, "Step 20");
    rig_annotation(&rig, "rollout.argoproj.io/workload-generation", "2");
    CHECK_OUTCOME(&rig, "WorkloadNotObserved");
    rig_status(&rig, "{'workloadObservedGeneration': '2'}");
    CHECK_OUTCOME(&rig, "Step 20");

    rig_patch(&rig, "metadata", "{'deletionTimestamp': '2026-01-01T00:00:00Z'}");
    CHECK_OUTCOME(&rig, "Deleting");
}

TEST(replica_sets_of_an_earlier_rollout_do_not_count)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_patch(&rig, "metadata", "{'uid': 'u2'}");
    CHECK_OUTCOME(&rig, "StableMissing");

    AUTO_FREE char *selector = replica_set_selector(rig.rollout);
    CHECK_STR(selector, "rollouts-pod-template-hash,app=web");
}

TEST(annotation_form_takes_the_previous_weight_from_the_route)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_use_annotation(&rig);
    rig_status(&rig, "{'promoteFull': true, " WAS(20) "}");
    rig_toy_set(&rig, 35);
    CHECK_OUTCOME(&rig, "PromoteFull 35");
}

TEST(without_replica_sets_only_a_plain_abort_is_decided)
{
    AUTO_RIG struct rig rig = rig_toy();
    struct split split = {50, 50, 50, .by_service = true};
    rig_plan(&rig);
    CHECK_INT(decision_make(rig.rollout, NULL, &split, NULL).hold->reason, REASON_UNREADABLE);

    rig_status(&rig, "{'abort': true}");
    rig_plan(&rig);
    struct decision decision = decision_make(rig.rollout, NULL, &split, NULL);
    CHECK(!decision.hold && decision.rule == RULE_ABORTED && decision.weight == 0);

    rig_canary(&rig, DYNAMIC);
    rig_plan(&rig);
    CHECK(decision_make(rig.rollout, NULL, &split, NULL).hold != NULL);
}

TEST(huge_numbers_do_not_overflow)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_toy_set(&rig, 100);
    rig_patch(&rig, "spec", "{'replicas': 9000000000000000000}");
    rig_canary(&rig, "{'dynamicStableScale': true, 'minPodsPerReplicaSet': 9000000000000000000,"
                     " 'replicaProgressThreshold': {'type': 'Percent', 'value': 9000000000000000},"
                     " 'steps': [{'setWeight': 9000000000000000000}]}");
    CHECK_OUTCOME(&rig, "StableNotReady");
    rig_status(&rig, "{'abort': true}");
    CHECK_OUTCOME(&rig, "Aborted 100");
}
