#include "k8s/argo/budget.h"

#include "tests/unit/k8s/argo/rig.h"

TEST(each_namespace_has_the_whole_limit_and_the_one_that_grows_loses)
{
    struct shared_budget budget = {.limit = 100};
    size_t first = 0, second = 0, abroad = 0;
    CHECK(budget_claim(&budget, "a", &first, 70));
    CHECK(!budget_claim(&budget, "a", &second, 31));
    CHECK(budget_claim(&budget, "b", &abroad, 100));
    CHECK(budget_claim(&budget, "a", &second, 30));
    CHECK(budget_claim(&budget, "a", &second, 55));
    CHECK(budget_claim(&budget, "a", &first, 70));
    CHECK(!budget_claim(&budget, "a", &second, 56));
    CHECK(first == 70 && second == 0);
    CHECK(budget_has_room(&budget, "a", 30) && !budget_has_room(&budget, "a", 31));

    budget_claim(&budget, "a", &first, 0);
    budget_claim(&budget, "b", &abroad, 0);
    CHECK_INT(dict_count(&budget.used), 0);
}

static void
add_steps(struct rig *rig, const char *step, int times)
{
    while (times--) {
        js_append(js_array(rig->manifest, "spec.strategy.canary.steps"), test_json(step));
    }
}

TEST(only_the_steps_that_routing_needs_count_and_an_abort_needs_none)
{
    AUTO_RIG struct rig rig = rig_toy();
    add_steps(&rig, "{'analysis': {'templates': [{}, {}, {}]}}", 500);
    add_steps(&rig, "{'setWeight': 60}", 100);
    CHECK_STR(rig_converge(&rig), "V");

    add_steps(&rig, "{'setWeight': 60}", 200);
    CHECK_HAS(rig_problem(&rig),
              "OverBudget: its steps, routing and status take more than the 256 KiB");
    CHECK(!rig.rollout->canary && !rig.rollout->n_inputs);
    rig_status(&rig, "{'abort': true}");
    CHECK_STR(rig_converge(&rig), "V");
}
