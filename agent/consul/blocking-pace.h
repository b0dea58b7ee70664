/* How long a blocking query rests between a reply and the next request: a state machine with no
 * clock.
 *
 * Each reply is the whole answer, so asking after every change would cost the square of a burst.
 * Replies therefore run up a debt by their size, which time pays off.  A little debt is free, so
 * that a lone change is seen at once.
 *
 * Consul's index is that of a whole table.  After a rest it has often moved for someone else's
 * sake, and the query returns at once with nothing new.  Resting again would turn it into a poll,
 * so such a reply is followed up without delay, a few times in a row. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeroes is the start. */
struct blocking_pace {
    int64_t least_cost; /* Of a reply, in ms of debt.  A hurry goes by its size alone. */
    int64_t surcharge;  /* What that added to the last reply's. */
    int64_t paid_at;    /* When the debt will have been paid off. */
    int64_t hurried_at; /* When the rest ends if someone is waiting for the next change. */
    unsigned repeats;   /* Replies with nothing new since the last rest or change. */
};

/* Counts a reply, and returns the rest in ms. */
int64_t blocking_pace_rest(struct blocking_pace *, size_t length, bool changed, int64_t now);

/* Someone is waiting for the next change.  Returns what is then left of the rest. */
int64_t blocking_pace_hurry(struct blocking_pace *, int64_t now);
