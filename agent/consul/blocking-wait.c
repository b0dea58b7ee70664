#include "agent/consul/blocking-wait.h"

#include "k8s/util/mem.h"
#include "k8s/util/scalar.h"

#define REMEMBERED SECONDS(3600)

/* Consul adds up to a sixteenth. */
static const int64_t waits[] = {SECONDS(120), SECONDS(25), SECONDS(8)};
#define LAST_STEP (ARRAY_SIZE(waits) - 1)

int64_t
blocking_wait_next(struct blocking_wait *wait, int64_t now)
{
    if (wait->step && now - wait->cut_at >= REMEMBERED) {
        wait->step = 0;
    }
    return waits[wait->step];
}

bool
blocking_wait_failed(struct blocking_wait *wait, int status, int64_t held)
{
    wait->suspect = (!status || status == 502 || status == 504) && held > waits[LAST_STEP];
    return wait->suspect;
}

void
blocking_wait_answered(struct blocking_wait *wait, int64_t now)
{
    if (wait->suspect) {
        *wait = (struct blocking_wait){.step = MIN(wait->step + 1, LAST_STEP), .cut_at = now};
    }
}
