/* When trouble with the catalog is worth waking someone for: a state machine with no clock.
 *
 * An election or a lost gossip packet is over within the grace.  Trouble that lets up only briefly
 * counts as one stretch, so the alarm neither misses it nor flaps with it. */
#pragma once

#include <stdbool.h>

#include "k8s/util/scalar.h"

#define ALARM_GRACE SECONDS(8)
#define ALARM_CALM SECONDS(5)      /* Without trouble for this long, it is over. */
#define ALARM_DIFFERED SECONDS(20) /* An instance that differs for this long needs no grace. */

/* All zeroes is the start. */
struct catalog_alarm {
    char *cause; /* The latest trouble, while the alarm is raised; else NULL. */

    bool troubled; /* A stretch has begun, and is not over. */
    bool calm;     /* It has let up. */
    int64_t since, calm_since;
};

/* 'trouble' is NULL if there is none now.  Returns when to call again at the latest, or NEVER. */
int64_t catalog_alarm_update(struct catalog_alarm *, const char *trouble, bool overdue,
                             int64_t now);

void catalog_alarm_clear(struct catalog_alarm *);
