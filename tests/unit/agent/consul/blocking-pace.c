#include "agent/consul/blocking-pace.h"

#include "k8s/util/scalar.h"
#include "tests/unit/harness.h"

#define FULL_NODE 150000

TEST(a_few_changes_are_seen_at_once)
{
    struct blocking_pace pace = {0};
    for (int64_t now = 0; now < SECONDS(60); now += SECONDS(2)) {
        CHECK_INT(blocking_pace_rest(&pace, FULL_NODE, true, now), 0);
        CHECK_INT(blocking_pace_rest(&pace, FULL_NODE, true, now + 5), 0);
    }
}

TEST(a_burst_costs_by_its_duration_and_not_by_its_changes)
{
    struct blocking_pace pace = {0};
    int replies = 0;
    for (int64_t now = 0; now < SECONDS(10); replies++) {
        now += 1 + blocking_pace_rest(&pace, FULL_NODE, true, now);
    }
    CHECK(replies > 30 && replies < 40);

    CHECK(blocking_pace_rest(&pace, FULL_NODE, true, SECONDS(10)) > 300);
    CHECK_INT(blocking_pace_hurry(&pace, SECONDS(10)), 16);
}

TEST(a_least_cost_slows_a_burst_but_not_a_hurry)
{
    struct blocking_pace pace = {.least_cost = 300};
    for (int i = 0; i < 3; i++) {
        CHECK_INT(blocking_pace_rest(&pace, 0, true, 0), 0);
    }
    CHECK_INT(blocking_pace_rest(&pace, 0, true, 0), 200);
    CHECK_INT(blocking_pace_hurry(&pace, 0), 1);
}

TEST(hurried_replies_leave_no_long_rest_behind)
{
    struct blocking_pace pace = {.least_cost = 300};
    for (int i = 0; i < 20; i++) {
        blocking_pace_rest(&pace, 0, true, 0);
        blocking_pace_hurry(&pace, 0);
        blocking_pace_hurry(&pace, 0);
    }
    CHECK_INT(pace.paid_at, 400);
    CHECK_INT(blocking_pace_rest(&pace, 0, true, 0), 0);
}

TEST(a_reply_with_nothing_new_is_followed_up_at_once_but_not_for_ever)
{
    struct blocking_pace pace = {0};
    CHECK_INT(blocking_pace_rest(&pace, 100 << 20, true, 0), SECONDS(3));
    CHECK_INT(blocking_pace_rest(&pace, 100 << 20, false, 3000), 0);
    CHECK_INT(blocking_pace_rest(&pace, 100 << 20, false, 3001), 0);
    CHECK_INT(blocking_pace_rest(&pace, 100 << 20, false, 3002), SECONDS(3));
}
