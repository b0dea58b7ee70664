/* One-shot timers.  With no delay they are how work is put off until the current callback has
 * returned, and how a burst of events becomes one run. */
#pragma once

#include <ev.h>
#include <stdbool.h>
#include <stdint.h>

struct timer {
    ev_timer watcher;
    struct ev_loop *loop;
    void (*fire)(void *aux);
    void *aux;
};

void timer_init(struct timer *, struct ev_loop *, void (*fire)(void *aux), void *aux);

/* Fires once after 'delay' ms, instead of when it would have. */
void timer_set(struct timer *, int64_t delay);

/* Fires after 'delay' ms, unless it is already due sooner. */
void timer_within(struct timer *, int64_t delay);

/* Call this before freeing a timer.  It accepts one that is all zeroes. */
void timer_stop(struct timer *);
bool timer_is_set(const struct timer *);
