/* Jittered exponential backoff.  Without the jitter a DaemonSet would retry in step. */
#pragma once

#include <stdint.h>

/* A seeded generator (SplitMix64), so that pure code can draw and tests can replay. */
struct rng {
    uint64_t state;
};

uint64_t rng_next(struct rng *);
int64_t rng_between(struct rng *, int64_t low, int64_t high); /* Both included. */

/* All zeroes means no failure yet. */
struct backoff {
    unsigned failures;
};

/* Counts a failure and returns how long to wait: from half to all of a ceiling that starts at
 * 'first' and doubles up to 'most'. */
int64_t backoff_next(struct backoff *, struct rng *, int64_t first, int64_t most);
void backoff_reset(struct backoff *);
