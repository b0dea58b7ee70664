#include "k8s/argo/role.h"

#include "tests/unit/harness.h"

TEST(the_role_follows_from_the_mode_and_the_lease)
{
    static const struct {
        struct role_input input;
        enum rollout_role role;
    } rows[] = {
        {{.mode = MODE_NONE, .leads = true, .node_mode = MODE_GUARD}, ROLE_IDLE},
        {{.mode = MODE_OFF, .leaderless = true}, ROLE_IDLE},
        {{.mode = MODE_OBSERVE, .leads = true}, ROLE_OBSERVER},
        {{.mode = MODE_OBSERVE, .leaderless = true}, ROLE_OBSERVER},
        {{.mode = MODE_GUARD}, ROLE_STANDBY},
        {{.mode = MODE_GUARD, .leads = true, .leaderless = true}, ROLE_LEADER},
        {{.mode = MODE_DRIVE, .leads = true, .left_traces = true}, ROLE_LEADER},
        {{.mode = MODE_DRIVE, .leaderless = true}, ROLE_EMERGENCY},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        CHECK_INT(role_choose(&rows[i].input), rows[i].role);
    }
}

TEST(only_a_leader_that_may_write_cleans_up)
{
    struct role_input input = {MODE_NONE, MODE_GUARD, .left_traces = true, .leads = true};
    CHECK_INT(role_choose(&input), ROLE_CLEANER);
    input.mode = MODE_OFF; /* Switched off or ignored is not gone. */
    CHECK_INT(role_choose(&input), ROLE_IDLE);
    input.mode = MODE_NONE;
    input.node_mode = MODE_OBSERVE;
    CHECK_INT(role_choose(&input), ROLE_IDLE);
    input = (struct role_input){MODE_NONE, MODE_GUARD, .left_traces = true, .leaderless = true};
    CHECK_INT(role_choose(&input), ROLE_IDLE);
}
