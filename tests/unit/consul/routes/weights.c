#include "consul/routes/weights.h"

#include "k8s/util/backoff.h"
#include "tests/unit/harness.h"

TEST(weights_go_by_largest_remainder)
{
    struct shares shares = {0};
    weights_add(&shares, (struct destination){"a", NULL}, 1);
    weights_add(&shares, (struct destination){"none", NULL}, 0);
    weights_add(&shares, (struct destination){"b", NULL}, 1);
    weights_add(&shares, (struct destination){"B", NULL}, 1);
    weights_apportion(&shares);
    CHECK_INT(shares.count, 2);
    CHECK_INT(shares.items[0].points, 3333);
    CHECK_INT(shares.items[1].points, 6667);
}

TEST(weights_always_add_up_and_starve_nobody)
{
    static const int64_t ceilings[] = {1, 3, 100, BACKEND_MAX_WEIGHT};
    struct rng rng = {1};
    for (int round = 0; round < 2000; round++) {
        struct shares shares = {.count = (size_t) rng_between(&rng, 1, 16)};
        int64_t total = 0, sum = 0;
        for (size_t i = 0; i < shares.count; i++) {
            total += shares.items[i].weight = rng_between(&rng, 1, ceilings[rng_next(&rng) % 4]);
        }
        REQUIRE(total > 0);
        weights_apportion(&shares);
        for (size_t i = 0; i < shares.count; i++) {
            int64_t off = shares.items[i].points - shares.items[i].weight * WEIGHT_POINTS / total;
            CHECK(shares.items[i].points > 0 && off <= 1 && off > -(int64_t) shares.count);
            sum += shares.items[i].points;
        }
        CHECK_INT(sum, WEIGHT_POINTS);
    }
}
