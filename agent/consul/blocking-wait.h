/* How long a blocking query asks Consul to hold it: a state machine with no clock.
 *
 * A long wait costs the servers least.  But some releases of Consul 1.22, and many proxies, cut a
 * request that lasts 30 s or so.  A cut looks like any broken connection, except that the query was
 * held for long and that a plain read straight afterwards works.  Each one shortens the wait by a
 * step.  An hour after the last, the long wait is tried again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeroes is the start. */
struct blocking_wait {
    unsigned step;
    int64_t cut_at;
    bool suspect; /* The last request may have been cut. */
};

/* For the next request, in ms. */
int64_t blocking_wait_next(struct blocking_wait *, int64_t now);

/* Counts a failed request.  'held' is how long a held query lasted, and 0 for a plain read;
 * 'status' is 0 if there was no reply.  Returns true if it may have been cut. */
bool blocking_wait_failed(struct blocking_wait *, int status, int64_t held);

void blocking_wait_answered(struct blocking_wait *, int64_t now);
