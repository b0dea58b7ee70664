#include "agent/runtime/timer.h"

#include "k8s/util/mem.h"

static void
on_expiry(struct ev_loop *loop UNUSED, ev_timer *watcher, int events UNUSED)
{
    struct timer *timer = CONTAINER_OF(watcher, struct timer, watcher);
    timer->fire(timer->aux);
}

void
timer_init(struct timer *timer, struct ev_loop *loop, void (*fire)(void *aux), void *aux)
{
    *timer = (struct timer){.loop = loop, .fire = fire, .aux = aux};
    ev_init(&timer->watcher, on_expiry);
}

void
timer_set(struct timer *timer, int64_t delay)
{
    ev_timer_stop(timer->loop, &timer->watcher);
    if (delay > 0) {
        ev_now_update(timer->loop); /* Or it would count from the start of this turn. */
    }
    ev_timer_set(&timer->watcher, (double) MAX(delay, 0) / 1000, 0);
    ev_timer_start(timer->loop, &timer->watcher);
}

void
timer_within(struct timer *timer, int64_t delay)
{
    if (ev_is_pending(&timer->watcher)) {
        return;
    }
    if (!ev_is_active(&timer->watcher) ||
        ev_timer_remaining(timer->loop, &timer->watcher) * 1000 > (double) delay) {
        timer_set(timer, delay);
    }
}

void
timer_stop(struct timer *timer)
{
    if (timer->loop) {
        ev_timer_stop(timer->loop, &timer->watcher);
    }
}

bool
timer_is_set(const struct timer *timer)
{
    return ev_is_active(&timer->watcher) || ev_is_pending(&timer->watcher);
}
