#include "agent/job/fitness.h"

#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define TTL 3000
#define AUTO_FITNESS __attribute__((cleanup(fitness_clear)))

/* "" means fit. */
#define JUDGE(fitness, ...)                                                                        \
    str_or(fitness_judge(fitness, &(struct fitness_input){.ttl = TTL, __VA_ARGS__}), "")

TEST(only_a_node_at_work_gets_grace_for_an_outage)
{
    AUTO_FITNESS struct fitness fitness = {0};
    CHECK_STR(JUDGE(&fitness, .now = 1), "");
    CHECK_STR(JUDGE(&fitness, .kube_outage = 1), "Kubernetes is not answering");
    CHECK_STR(JUDGE(&fitness, .consul_outage = 1), "Consul is not answering");
    CHECK_STR(JUDGE(&fitness, .working = true, .kube_outage = TTL - 1), "");
    CHECK_STR(JUDGE(&fitness, .working = true, .kube_outage = TTL), "Kubernetes is not answering");
    CHECK_STR(JUDGE(&fitness, .working = true, .dry_run = true), "sync.dry_run is on");
    CHECK_STR(JUDGE(&fitness, .working = true, .profiles_unknown = true),
              "the node's profiles have not been read");
}

TEST(trouble_for_a_ttl_means_standing_back_for_three)
{
    AUTO_FITNESS struct fitness fitness = {0};
    CHECK_STR(JUDGE(&fitness, .now = 0, .working = true), "");
    fitness_report(&fitness, "403", 1000);
    fitness_report(&fitness, "403, in other words", 2000);
    CHECK_STR(JUDGE(&fitness, .now = 3999, .working = true), "");
    CHECK_STR(JUDGE(&fitness, .now = 4000, .working = true), "403, in other words");
    CHECK_STR(JUDGE(&fitness, .now = 12999, .taken = true), "403, in other words");

    /* With nobody else to lead, it is failing until a try of its own has gone well. */
    CHECK_STR(JUDGE(&fitness, .now = 13000), "");
    CHECK_STR(JUDGE(&fitness, .now = 13010, .working = true), "");
    CHECK_STR(fitness.failure, "403, in other words");
    CHECK_STR(JUDGE(&fitness, .now = 16010, .working = true), "");
    CHECK(!fitness.failure);
}

TEST(a_failure_ends_when_another_node_has_taken_over)
{
    AUTO_FITNESS struct fitness fitness = {0};
    CHECK_STR(JUDGE(&fitness, .now = 0, .working = true), "");
    fitness_report(&fitness, "403", 0);
    CHECK_STR(JUDGE(&fitness, .now = TTL, .working = true), "403");
    CHECK_STR(JUDGE(&fitness, .now = 4 * TTL, .taken = true), "");
    CHECK(!fitness.failure);
}

TEST(brief_trouble_and_outages_cost_no_standing_back)
{
    AUTO_FITNESS struct fitness fitness = {0};
    CHECK_STR(JUDGE(&fitness, .now = 0, .working = true), "");
    fitness_report(&fitness, "500", 0);
    fitness_report(&fitness, NULL, 2000);
    fitness_report(&fitness, "refused", 2500);
    CHECK_STR(JUDGE(&fitness, .now = 4000, .working = true), "");
    CHECK_STR(JUDGE(&fitness, .now = 5500, .working = true, .kube_outage = TTL),
              "Kubernetes is not answering");
    CHECK_STR(JUDGE(&fitness, .now = 5600), "");
    CHECK(!fitness.failure);
}

/* Has it work, in trouble from 'now' on, and returns for how long it then stands back. */
static int64_t
fail_from(struct fitness *fitness, int64_t now)
{
    CHECK_STR(JUDGE(fitness, .now = now, .working = true), "");
    fitness_report(fitness, "503", now);
    CHECK_STR(JUDGE(fitness, .now = now + TTL, .working = true), "503");
    int64_t wait = 0;
    while (*JUDGE(fitness, .now = now + TTL + wait)) {
        wait += 100;
    }
    return wait;
}

TEST(the_first_trouble_after_an_outage_costs_one_ttl)
{
    static const struct {
        int64_t outage, calm, wait;
    } cases[] = {{TTL, 0, TTL}, {TTL, TTL, TTL}, {TTL, 9000, 9000}, {100, 0, 9000}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FITNESS struct fitness fitness = {0};
        CHECK_STR(JUDGE(&fitness, .now = 1, .kube_outage = 1), "Kubernetes is not answering");
        CHECK_STR(JUDGE(&fitness, .now = cases[i].outage), "");
        int64_t start = cases[i].outage + cases[i].calm;
        CHECK_INT(fail_from(&fitness, start), cases[i].wait);
        CHECK_INT(fail_from(&fitness, start + TTL + cases[i].wait), 9000);
    }
}
