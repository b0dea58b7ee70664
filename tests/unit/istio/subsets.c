/* DestinationRules, experiment arms, the order of writes, and the clean-up. */
#include "istio/destination-rule.h"
#include "k8s/objects/workload.h"
#include "tests/unit/istio/rig.h"

#define VS "VirtualService shop/vs"
#define DR "DestinationRule shop/dr"
#define SUBSET(name, hash) "{'name': '" name "', 'labels': {'" ROLLOUT_HASH_LABEL "': '" hash "'}}"
#define EXPERIMENT                                                                                 \
    "{'canary': {'currentExperiment': 'e', 'weights': {'additional': [{'serviceName': '', "        \
    "'weight': 9}, {'serviceName': 'arm', 'podTemplateHash': 'h', 'weight': 5}]}}}"

static json_object *
entries(json_object *virtual_service)
{
    return js_array(js_find(js_array(virtual_service, "spec.http"), "name", "main"), "route");
}

static int64_t
weight_at(json_object *virtual_service, size_t index)
{
    return js_int(js_at(entries(virtual_service), index), "weight", -1);
}

TEST(a_subset_is_pointed_before_it_gets_weight)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "old", 0);
    CHECK_STR(rig_converge(&rig), "DV");
    CHECK_JSON(js_get(rig_get(&rig, DR), "spec.subsets"),
               "[" SUBSET("s", "old") ", " SUBSET("c", "new") "]");
    CHECK_JSON(js_get(rig_get(&rig, DR), "metadata.annotations"),
               "{'" ARGO_OWNER_ANNOTATION "': 'web'}");
}

TEST(a_subset_is_drained_before_it_moves)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "earlier", 50);
    REQUIRE(rig_plan(&rig)->n_writes == 3);
    CHECK_INT(weight_at(rig.routing.writes[0].object, 1), 0);
    CHECK_STR(rig_converge(&rig), "VDV");

    rig_status(&rig, "{'currentPodHash': 'old'}");
    CHECK_STR(rig_converge(&rig), "VD");
}

TEST(a_drain_gives_stable_no_more_than_it_can_carry)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "earlier", 50);
    rig_scale(&rig, "old", 10, 9);
    REQUIRE(rig_plan(&rig)->n_writes == 3);
    CHECK_INT(weight_at(rig.routing.writes[0].object, 1), 10);
}

TEST(stable_is_pointed_first_when_both_move)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "gone", "old", 100);
    REQUIRE(rig_plan(&rig)->n_writes);
    CHECK_JSON(js_get(rig.routing.writes[0].object, "spec.subsets"),
               "[" SUBSET("s", "old") ", " SUBSET("c", "old") "]");
    CHECK_STR(rig_converge(&rig), "DVDV");
}

TEST(additional_subsets_keep_their_weight)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "new", 0);
    rig_istio(&rig, "{'destinationRule': {'additionalSubsetNames': ['extra']}}");
    js_append(entries(rig_get(&rig, VS)),
              test_json("{'destination': {'host': 'any', 'subset': 'extra'}, 'weight': 80}"));
    rig_converge(&rig);
    CHECK_INT(weight_at(rig_get(&rig, VS), 0), 0);
    CHECK_INT(weight_at(rig_get(&rig, VS), 2), 80);

    rig_status(&rig, "{'currentStepIndex': 2}");
    rig_scale(&rig, "new", 5, 5);
    CHECK_HAS(rig_problem(&rig), "InvalidWeights");
}

TEST(a_subset_may_be_on_any_host)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "new", 0);
    js_set_string(js_object(js_at(entries(rig_get(&rig, VS)), 1), "destination"), "host", "other");
    rig_converge(&rig);
    CHECK_INT(weight_at(rig_get(&rig, VS), 1), 20);
}

TEST(the_first_pinning_waits_for_all_pods)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, NULL, NULL, 0);
    rig_use_annotation(&rig);
    rig_status(&rig, "{'currentPodHash': 'old'}");
    rig_scale(&rig, "new", 0, 0);
    rig_scale(&rig, "old", 10, 9);
    rig_plan(&rig);
    rig_write(&rig);
    CHECK_JSON(js_get(rig_get(&rig, DR), "spec.subsets"), "[{'name': 's'}, {'name': 'c'}]");
    REQUIRE(rig_plan(&rig)->decision.hold);
    CHECK_INT(rig.routing.decision.hold->reason, REASON_STABLE_NOT_READY);

    /* Unless the subset would go on feeding a revision that was given up. */
    rig_scale(&rig, "new", 2, 2);
    rig_converge(&rig);
    CHECK_JSON(js_get(rig_get(&rig, DR), "spec.subsets"),
               "[" SUBSET("s", "old") ", " SUBSET("c", "old") "]");
}

TEST(after_an_abort_the_only_writer_points_the_canary_subset_at_stable)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "new", 20);
    rig_converge(&rig);
    rig_status(&rig, "{'abort': true}");
    CHECK_STR(rig_converge(&rig), "V");

    rig_use_subsets(&rig, "old", "new", 20);
    rig_use_annotation(&rig);
    CHECK_STR(rig_converge(&rig), "VD");
    CHECK_JSON(js_at(js_array(rig_get(&rig, DR), "spec.subsets"), 1), SUBSET("c", "old"));
}

TEST(a_fix_gets_the_share_of_a_canary_that_is_gone_while_stable_is_down)
{
    for (int stable = 0; stable <= 4; stable += 4) {
        AUTO_RIG struct rig rig = rig_create();
        rig_use_subsets(&rig, "old", "gone", 70);
        rig_scale(&rig, "old", 10, stable);
        CHECK(!rig_plan(&rig)->decision.hold);
        rig_write(&rig);
        CHECK_JSON(js_at(js_array(rig_get(&rig, DR), "spec.subsets"), 1), SUBSET("c", "new"));
        CHECK_INT(weight_at(rig_get(&rig, VS), 1), stable ? 60 : 70);
        CHECK(rig_plan(&rig)->decision.hold && !rig.routing.n_writes);
    }
}

TEST(stable_pods_that_are_being_removed_take_over_no_traffic)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "gone", 70);
    rig_scale(&rig, "old", 1, 10);
    rig_plan(&rig);
    rig_write(&rig);
    CHECK_INT(weight_at(rig_get(&rig, VS), 1), 70);
    CHECK_STR(rig_problem(&rig), "");
}

TEST(a_promotion_does_not_wait_for_pods_that_have_the_traffic_already)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, "old", "new", 100);
    rig_status(&rig, "{'stableRS': 'new'}");
    CHECK_STR(rig_converge(&rig), "DV");

    rig_use_subsets(&rig, "old", "new", 20);
    CHECK(rig_plan(&rig)->decision.hold && !rig.routing.n_writes);
}

TEST(an_arm_that_argo_has_not_recorded_is_no_problem)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_canary(&rig, "{'steps': [{'setWeight': 20}, {'experiment': {'templates': [{'name': 'b', "
                     "'weight': 5}]}}]}");
    rig_status(&rig, "{'canary': {'currentExperiment': 'web-new-2-1'}}");
    js_append(entries(rig_get(&rig, VS)),
              test_json("{'destination': {'host': 'web-new-2-1-b'}, 'weight': 5}"));
    CHECK_STR(rig_problem(&rig), "");
    REQUIRE(rig.routing.decision.hold);
    CHECK_INT(rig.routing.decision.hold->reason, REASON_AWAITING_ARGO);

    rig_status(&rig, "{'abort': true}");
    rig_converge(&rig);
    CHECK_JSON(js_get(rig_get(&rig, VS), "spec.http"), "[" MAIN_100_0 "]");
}

TEST(arms_come_and_go)
{
    /* Argo may keep an ended experiment's arms in the status for a while, or not. */
    static const char *const endings[] = {"{'canary': {'currentExperiment': null}}",
                                          "{'canary': null}"};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        AUTO_RIG struct rig rig = rig_create();
        rig_use_subsets(&rig, "old", "new", 20);
        rig_converge(&rig);
        AUTO_JSON json_object *service = js_copy(rig_get(&rig, VS));
        AUTO_JSON json_object *rule = js_copy(rig_get(&rig, DR));

        rig_status(&rig, EXPERIMENT);
        CHECK_STR(rig_converge(&rig), "DV");
        CHECK_INT(weight_at(rig_get(&rig, VS), 0), 75);
        CHECK_JSON(js_at(entries(rig_get(&rig, VS)), 2),
                   "{'destination': {'host': 'arm'}, 'weight': 5}");
        CHECK_JSON(js_at(js_array(rig_get(&rig, DR), "spec.subsets"), 2), SUBSET("arm", "h"));

        rig_status(&rig, endings[i]);
        CHECK_STR(rig_converge(&rig), "VD");
        CHECK(js_equal(rig_get(&rig, VS), service));
        CHECK(js_equal(rig_get(&rig, DR), rule));
    }
}

TEST(arms_outlive_the_canarys_pods_but_not_an_abort)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_status(&rig, EXPERIMENT);
    rig_scale(&rig, "new", 0, 0);
    rig_converge(&rig);
    CHECK_INT(weight_at(rig_get(&rig, VS), 0), 95);
    rig_status(&rig, "{'abort': true}");
    rig_converge(&rig);
    CHECK_JSON(js_get(rig_get(&rig, VS), "spec.http"), "[" MAIN_100_0 "]");
}

static const char *
clean_up(struct rig *rig)
{
    struct routing_inputs inputs = {rig->rollout, &rig->replica_sets, &rig->objects, false};
    routing_clear(&rig->routing);
    rig->routing = routing_clean_up(rig->backend, &inputs);
    return rig_write(rig);
}

TEST(clean_up_takes_back_only_what_is_ours)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_use_subsets(&rig, NULL, NULL, 0);
    rig_canary(&rig, "{'trafficRouting': {'managedRoutes': [{'name': 'a'}]}}");
    rig_istio(&rig, "{'steps': {'0': " HEADER_A "}}");
    rig_use_annotation(&rig);
    AUTO_JSON json_object *before = js_copy(rig_get(&rig, DR));
    rig_converge(&rig);
    CHECK_STR(rig_names(&rig), "a,main");
    CHECK_JSON(js_get(rig_get(&rig, DR), "metadata.annotations"),
               "{'" MESHLET_OWNER_ANNOTATION "': 'web'}");

    CHECK_STR(clean_up(&rig), "VD");
    CHECK_STR(rig_names(&rig), "main");
    CHECK(js_equal(rig_get(&rig, DR), before));

    rig_converge(&rig);
    js_set_string(js_object(rig_get(&rig, DR), "metadata.annotations"), MESHLET_OWNER_ANNOTATION,
                  "successor");
    CHECK_STR(rig_converge(&rig), "");
    CHECK_STR(clean_up(&rig), "V");
}

TEST(clean_up_spares_a_steered_route_that_was_listed_as_managed)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_canary(&rig, "{'trafficRouting': {'managedRoutes': [{'name': 'main'}]}}");
    rig_istio(&rig, "{'virtualService': {'routes': ['main', 'second']}}");
    rig_use_annotation(&rig);
    rig_vs(&rig, "{'http': [" MAIN_100_0 ", {'name': 'second', " SPLIT_100_0 "}]}");
    CHECK_HAS(rig_problem(&rig), "in both routes and managedRoutes");
    CHECK_STR(clean_up(&rig), "");
}
