/* Counters for /metrics.  Gauges are not kept here: they are read off the agent at each scrape.
 * Every function accepts a NULL 'metrics', as in one-shot commands. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum write_target {
    TARGET_CONSUL,
    TARGET_KUBERNETES,
    N_TARGETS
};

struct metrics *metrics_create(void);
void metrics_destroy(struct metrics *);

/* The clients count each request that is not a read. */
void metrics_count_write(struct metrics *, enum write_target, bool failed);

/* From a change being seen until its write was accepted. */
void metrics_observe_latency(struct metrics *, const char *job, int64_t microseconds);

/* 'reason' is one of a few fixed words. */
void metrics_count_watch_restart(struct metrics *, const char *kind, const char *reason);

/* The job has just found everything as it should be. */
void metrics_mark_synced(struct metrics *, const char *job);

void metrics_count_slow_turn(struct metrics *);

/* Prometheus's text format. */
struct text;

/* Appends all of the above. */
void metrics_render(const struct metrics *, struct text *);

/* Appends a family's HELP and TYPE lines. */
void metrics_put_family(struct text *, const char *name, const char *type, const char *help);

/* Appends one sample.  Label names and values follow in pairs, then a NULL. */
void metrics_put_sample(struct text *, const char *name, double value, ...)
    __attribute__((sentinel));
