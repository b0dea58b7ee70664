#include "k8s/report/problem.h"

#include "k8s/util/text.h"
#include "tests/unit/harness.h"

static void
add(struct problems *problems, const char *name, const char *reason, const char *message)
{
    problems_add(problems, (struct object_ref){.kind = "Pod", .ns = "n", .name = name}, reason,
                 "%s", message);
}

TEST(only_the_very_same_problem_is_a_repeat)
{
    AUTO_PROBLEMS struct problems problems = {0};
    add(&problems, "a", "R", "S m");
    add(&problems, "a", "R", "S m");
    CHECK_INT(problems.count, 1);
    add(&problems, "b", "R", "S m");
    add(&problems, "a", "S", "S m");
    add(&problems, "a", "R", "m");
    add(&problems, "a R", "S", "m");
    CHECK_INT(problems.count, 5);

    problems_clear(&problems);
    add(&problems, "a", "R", "S m");
    CHECK_INT(problems.count, 1);
}

TEST(many_problems_keep_their_order)
{
    AUTO_PROBLEMS struct problems problems = {0};
    for (int i = 0; i < 40000; i++) {
        AUTO_FREE char *name = xasprintf("web-%d", i % 20000);
        add(&problems, name, "InvalidPort", "the same for each");
    }
    REQUIRE(problems.count == 20000);
    CHECK_STR(problems.items[19999].object, "Pod/n/web-19999");
}
