#include "consul/catalog/alarm.h"

#include <stdlib.h>

#include "k8s/util/mem.h"

int64_t
catalog_alarm_update(struct catalog_alarm *alarm, const char *trouble, bool overdue, int64_t now)
{
    if (alarm->calm && now >= alarm->calm_since + ALARM_CALM) {
        catalog_alarm_clear(alarm);
    }
    if (!trouble) {
        if (alarm->troubled && !alarm->calm) {
            alarm->calm = true;
            alarm->calm_since = now;
        }
        return alarm->calm ? alarm->calm_since + ALARM_CALM : NEVER;
    }

    alarm->since = alarm->troubled ? alarm->since : now;
    alarm->troubled = true;
    alarm->calm = false;
    if (alarm->cause || overdue || now >= alarm->since + ALARM_GRACE) {
        xreplace(&alarm->cause, xstrdup(trouble));
        return NEVER;
    }
    return alarm->since + ALARM_GRACE;
}

void
catalog_alarm_clear(struct catalog_alarm *alarm)
{
    free(alarm->cause);
    *alarm = (struct catalog_alarm){0};
}
