#include "consul/catalog/alarm.h"

#include "tests/unit/harness.h"

TEST(an_election_raises_no_alarm)
{
    struct catalog_alarm alarm = {0};
    CHECK_INT(catalog_alarm_update(&alarm, NULL, false, 0), NEVER);
    CHECK_INT(catalog_alarm_update(&alarm, "no leader", false, 1000), 1000 + ALARM_GRACE);
    catalog_alarm_update(&alarm, NULL, false, 4000);
    CHECK_INT(catalog_alarm_update(&alarm, "no leader", false, 60000), 60000 + ALARM_GRACE);
    CHECK(!alarm.cause);
}

TEST(trouble_that_lets_up_briefly_is_one_alarm)
{
    struct catalog_alarm alarm = {0};
    for (int64_t now = 0; now < SECONDS(60); now += SECONDS(1)) {
        catalog_alarm_update(&alarm, now % SECONDS(4) ? NULL : "no leader", false, now);
        CHECK_INT(alarm.cause != NULL, now >= ALARM_GRACE);
    }
    CHECK_INT(catalog_alarm_update(&alarm, NULL, false, SECONDS(57) + ALARM_CALM), NEVER);
    CHECK(!alarm.cause);
}

TEST(what_is_overdue_gets_no_grace_and_the_cause_is_the_latest)
{
    struct catalog_alarm alarm = {0};
    catalog_alarm_update(&alarm, "differs", true, 0);
    CHECK_STR(alarm.cause, "differs");
    catalog_alarm_update(&alarm, "no leader", false, 1);
    CHECK_STR(alarm.cause, "no leader");
    catalog_alarm_clear(&alarm);
}
