#include "agent/runtime/metrics.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/runtime/clock.h"
#include "k8s/util/dict.h"
#include "k8s/util/text.h"

static const double bucket_seconds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                        0.25,  0.5,    1,     2.5,  10,    60};

static const char *const target_names[N_TARGETS] = {"consul", "kubernetes"};

struct histogram {
    uint64_t at_most[ARRAY_SIZE(bucket_seconds)];
    uint64_t count;
    double sum;
};

struct metrics {
    uint64_t writes[N_TARGETS], write_errors[N_TARGETS];
    uint64_t slow_turns;
    struct dict latency;  /* By job, to struct histogram. */
    struct dict restarts; /* By "kind,reason", to uint64_t. */
    struct dict synced;   /* By job, to a time on the wall clock. */
};

struct metrics *
metrics_create(void)
{
    return xcalloc(1, sizeof(struct metrics));
}

void
metrics_destroy(struct metrics *metrics)
{
    if (metrics) {
        dict_clear(&metrics->latency, free);
        dict_clear(&metrics->restarts, free);
        dict_clear(&metrics->synced, free);
        free(metrics);
    }
}

static void *
series(struct dict *family, const char *labels, size_t size)
{
    void *value = dict_get(family, labels);
    if (!value) {
        value = xcalloc(1, size);
        dict_put(family, labels, value);
    }
    return value;
}

void
metrics_count_write(struct metrics *metrics, enum write_target target, bool failed)
{
    if (metrics) {
        metrics->writes[target]++;
        metrics->write_errors[target] += failed;
    }
}

void
metrics_observe_latency(struct metrics *metrics, const char *job, int64_t microseconds)
{
    if (!metrics) {
        return;
    }
    struct histogram *histogram = series(&metrics->latency, job, sizeof *histogram);
    double seconds = (double) microseconds / 1e6;
    for (size_t i = 0; i < ARRAY_SIZE(bucket_seconds); i++) {
        histogram->at_most[i] += seconds <= bucket_seconds[i];
    }
    histogram->count++;
    histogram->sum += seconds;
}

void
metrics_count_watch_restart(struct metrics *metrics, const char *kind, const char *reason)
{
    if (metrics) {
        AUTO_FREE char *labels = xasprintf("%s,%s", kind, reason);
        uint64_t *count = series(&metrics->restarts, labels, sizeof *count);
        (*count)++;
    }
}

void
metrics_mark_synced(struct metrics *metrics, const char *job)
{
    if (metrics) {
        int64_t *time = series(&metrics->synced, job, sizeof *time);
        *time = clock_wall();
    }
}

void
metrics_count_slow_turn(struct metrics *metrics)
{
    if (metrics) {
        metrics->slow_turns++;
    }
}

void
metrics_put_family(struct text *out, const char *name, const char *type, const char *help)
{
    text_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void
put_label(struct text *out, const char *name, const char *value)
{
    AUTO_TEXT struct text printable = {0};
    text_put_printable(&printable, value);
    text_format(out, "%s=\"", name);
    for (const char *p = text_cstr(&printable); *p; p++) {
        text_puts(out, *p == '"' || *p == '\\' ? "\\" : "");
        text_putc(out, *p);
    }
    text_putc(out, '"');
}

void
metrics_put_sample(struct text *out, const char *name, double value, ...)
{
    text_puts(out, name);
    va_list labels;
    va_start(labels, value);
    size_t count = 0;
    for (const char *label; (label = va_arg(labels, const char *));) {
        text_putc(out, count++ ? ',' : '{');
        put_label(out, label, va_arg(labels, const char *));
    }
    va_end(labels);
    text_format(out, "%s %.15g\n", count ? "}" : "", value);
}

static void
put_by_target(struct text *out, const char *name, const char *help, const uint64_t *counts)
{
    metrics_put_family(out, name, "counter", help);
    for (size_t i = 0; i < N_TARGETS; i++) {
        metrics_put_sample(out, name, (double) counts[i], "target", target_names[i], NULL);
    }
}

/* The label is not called "job", which Prometheus keeps for itself. */
static void
put_latency(struct text *out, const struct dict *latency)
{
#define LATENCY "meshlet_write_latency_seconds"
    metrics_put_family(out, LATENCY, "histogram",
                       "From seeing a change until a server accepted the write.");
    DICT_FOR_EACH (entry, latency) {
        const struct histogram *histogram = entry->value;
        for (size_t i = 0; i < ARRAY_SIZE(bucket_seconds); i++) {
            AUTO_FREE char *bound = xasprintf("%g", bucket_seconds[i]);
            metrics_put_sample(out, LATENCY "_bucket", (double) histogram->at_most[i], "component",
                               entry->key, "le", bound, NULL);
        }
        double count = (double) histogram->count;
        metrics_put_sample(out, LATENCY "_bucket", count, "component", entry->key, "le", "+Inf",
                           NULL);
        metrics_put_sample(out, LATENCY "_sum", histogram->sum, "component", entry->key, NULL);
        metrics_put_sample(out, LATENCY "_count", count, "component", entry->key, NULL);
    }
}

static void
put_restarts(struct text *out, const struct dict *restarts)
{
    const char *name = "meshlet_watch_restarts_total";
    metrics_put_family(out, name, "counter", "Kubernetes watches that were started again.");
    DICT_FOR_EACH (entry, restarts) {
        AUTO_STRLIST struct strlist labels = {0};
        strlist_split(&labels, entry->key, ',');
        metrics_put_sample(out, name, (double) *(const uint64_t *) entry->value, "kind",
                           labels.items[0], "reason", labels.items[labels.count - 1], NULL);
    }
}

void
metrics_render(const struct metrics *metrics, struct text *out)
{
    put_by_target(out, "meshlet_writes_total", "Requests that write, failed ones included.",
                  metrics->writes);
    put_by_target(out, "meshlet_write_errors_total", "Requests that write, and failed.",
                  metrics->write_errors);
    put_latency(out, &metrics->latency);
    put_restarts(out, &metrics->restarts);

    const char *name = "meshlet_last_sync_timestamp_seconds";
    metrics_put_family(out, name, "gauge", "When a job last found everything as it should be.");
    DICT_FOR_EACH (entry, &metrics->synced) {
        metrics_put_sample(out, name, (double) *(const int64_t *) entry->value / 1e3, "component",
                           entry->key, NULL);
    }

    name = "meshlet_slow_loop_turns_total";
    metrics_put_family(out, name, "counter", "Turns of the event loop that took too long.");
    metrics_put_sample(out, name, (double) metrics->slow_turns, NULL);
}
