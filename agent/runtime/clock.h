/* The only place that reads a clock or the system's randomness. */
#pragma once

#include "k8s/util/backoff.h"
#include "k8s/util/scalar.h"

/* Monotonic, and read afresh: libev's own time is cached for a whole turn of the loop. */
int64_t clock_now(void);
int64_t clock_now_us(void);

/* Milliseconds since 1970. */
int64_t clock_wall(void);

/* A generator with a fresh random seed. */
struct rng clock_rng(void);
