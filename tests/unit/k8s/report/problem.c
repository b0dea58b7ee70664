#include "k8s/report/problem.h"

#include "k8s/util/text.h"
#include "tests/unit/harness.h"

static void
add(struct problems *problems, const char *name, enum reason reason, const char *message)
{
    problems_file(problems, (struct object_ref){.kind = "Pod", .ns = "n", .name = name}, reason,
                  "%s", message);
}

TEST(only_the_very_same_problem_is_a_repeat)
{
    AUTO_PROBLEMS struct problems problems = {0};
    add(&problems, "a", REASON_FORBIDDEN, "S m");
    add(&problems, "a", REASON_FORBIDDEN, "S m");
    CHECK_INT(problems.count, 1);
    add(&problems, "b", REASON_FORBIDDEN, "S m");
    add(&problems, "a", REASON_OVER_BUDGET, "S m");
    add(&problems, "a", REASON_FORBIDDEN, "m");
    add(&problems, "a R", REASON_OVER_BUDGET, "m");
    CHECK_INT(problems.count, 5);

    problems_clear(&problems);
    add(&problems, "a", REASON_FORBIDDEN, "S m");
    CHECK_INT(problems.count, 1);
}

TEST(many_problems_keep_their_order)
{
    AUTO_PROBLEMS struct problems problems = {0};
    for (int i = 0; i < 40000; i++) {
        AUTO_FREE char *name = xasprintf("web-%d", i % 20000);
        add(&problems, name, REASON_INVALID_PORT, "the same for each");
    }
    REQUIRE(problems.count == 20000);
    CHECK_STR(problems.items[19999].object, "Pod/n/web-19999");
}
