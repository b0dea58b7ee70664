#include "agent/consul/blocking-wait.h"

#include "k8s/util/scalar.h"
#include "tests/unit/harness.h"

static void
cut(struct blocking_wait *wait, int status, int64_t held, int64_t now)
{
    CHECK(blocking_wait_failed(wait, status, held));
    blocking_wait_answered(wait, now);
}

TEST(each_cut_shortens_the_wait_for_an_hour)
{
    struct blocking_wait wait = {0};
    CHECK_INT(blocking_wait_next(&wait, 0), SECONDS(120));
    cut(&wait, 0, SECONDS(30), SECONDS(30));
    blocking_wait_answered(&wait, SECONDS(55));
    CHECK_INT(blocking_wait_next(&wait, SECONDS(55)), SECONDS(25));
    cut(&wait, 504, SECONDS(10), SECONDS(65));
    cut(&wait, 502, SECONDS(9), SECONDS(100));
    CHECK_INT(blocking_wait_next(&wait, SECONDS(3699)), SECONDS(8));
    CHECK_INT(blocking_wait_next(&wait, SECONDS(3700)), SECONDS(120));
}

TEST(an_outage_is_no_cut)
{
    struct blocking_wait wait = {0};
    CHECK(blocking_wait_failed(&wait, 0, SECONDS(60)));
    CHECK(!blocking_wait_failed(&wait, 0, 0)); /* The plain read fails too. */
    blocking_wait_answered(&wait, SECONDS(70));

    CHECK(!blocking_wait_failed(&wait, 500, SECONDS(60)));
    CHECK(!blocking_wait_failed(&wait, 0, SECONDS(2)));
    blocking_wait_answered(&wait, SECONDS(200));
    CHECK_INT(blocking_wait_next(&wait, SECONDS(200)), SECONDS(120));
}
