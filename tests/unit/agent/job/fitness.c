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
