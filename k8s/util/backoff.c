#include "k8s/util/backoff.h"

#include "k8s/util/mem.h"

uint64_t
rng_next(struct rng *rng)
{
    uint64_t z = rng->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

int64_t
rng_between(struct rng *rng, int64_t low, int64_t high)
{
    return high <= low ? low : low + (int64_t) (rng_next(rng) % (uint64_t) (high - low + 1));
}

int64_t
backoff_next(struct backoff *backoff, struct rng *rng, int64_t first, int64_t most)
{
    int64_t ceiling = first;
    for (unsigned i = 0; i < backoff->failures && ceiling < most; i++) {
        ceiling *= 2;
    }
    ceiling = MIN(ceiling, most);
    backoff->failures += backoff->failures < 64;
    return rng_between(rng, ceiling / 2, ceiling);
}

void
backoff_reset(struct backoff *backoff)
{
    backoff->failures = 0;
}
