#include "agent/runtime/clock.h"

#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static int64_t
read_us(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return (int64_t) now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t
clock_now_us(void)
{
    /* Unlike CLOCK_MONOTONIC this goes on while the machine is suspended, as a lease does. */
    return read_us(CLOCK_BOOTTIME);
}

int64_t
clock_now(void)
{
    return clock_now_us() / 1000;
}

int64_t
clock_wall(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

struct rng
clock_rng(void)
{
    struct rng rng;
    if (getrandom(&rng.state, sizeof rng.state, GRND_NONBLOCK) != (ssize_t) sizeof rng.state) {
        rng.state = (uint64_t) read_us(CLOCK_REALTIME) ^ (uint64_t) getpid() << 40;
    }
    return rng;
}
