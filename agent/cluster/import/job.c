#include "agent/cluster/import/job.h"

#include <stdlib.h>

#include "agent/cluster/import/feeds.h"
#include "agent/cluster/import/importer.h"
#include "agent/lease/leases.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"

#define LEASE "import"

struct import_job {
    const struct job_context *context;
    struct component *component;
    struct timer timer;
    struct candidate *candidate; /* NULL if the job is off. */
    struct importer *importer;
    struct feed_slots slots;
};

static void
update_soon(void *aux)
{
    struct import_job *job = aux;
    timer_within(&job->timer, 0);
}

static void
report_importer(const struct import_job *job)
{
    struct cache_state caches = importer_caches(job->importer);
    const char *trouble = str_or(caches.error, importer_lockout(job->importer));
    candidate_report(job->candidate, trouble);
    candidate_show_leading(job->candidate, job->component, caches,
                           str_or(trouble, importer_error(job->importer)), "holds the lease");
}

static void
update(void *aux)
{
    struct import_job *job = aux;
    if (!candidate_leads(job->candidate)) {
        importer_destroy(STEAL(job->importer));
        candidate_show_standing_by(job->candidate, job->component);
        return;
    } else if (!job->importer) {
        job->importer =
            importer_create(job->context, job->candidate, &job->slots, update_soon, job);
    }
    report_importer(job);
}

static void *
create(const struct job_context *context)
{
    struct import_job *job = xcalloc(1, sizeof *job);
    job->context = context;
    job->component = health_add(context->health, IMPORT_JOB);
    if (!context->settings->import.enabled) {
        component_set(job->component, COMPONENT_OFF, "import.enabled is false");
    } else if (!leases_enabled(context->leases)) {
        component_set(job->component, COMPONENT_OFF, "redis.url is not set");
    } else {
        timer_init(&job->timer, context->loop, update, job);
        struct candidate_spec spec = {
            .lease = LEASE, .needs_consul = true, .changed = update_soon, .aux = job};
        job->candidate = candidate_create(context, &spec);
    }
    return job;
}

static void
destroy(void *state)
{
    struct import_job *job = state;
    importer_destroy(job->importer);
    candidate_destroy(job->candidate);
    timer_stop(&job->timer);
    free(job);
}

static bool
synced(const void *state)
{
    const struct import_job *job = state;
    return job->importer ? importer_synced(job->importer) : candidate_rests(job->candidate);
}

static json_object *
list(void *state)
{
    return importer_list(((const struct import_job *) state)->importer);
}

static void
count(const void *state, json_object *counts)
{
    struct import_counts sums = importer_count(((const struct import_job *) state)->importer);
    js_set_int(counts, "imports", sums.imports);
    js_set_int(counts, "imports_empty", sums.empty);
    js_set_int(counts, "imported_endpoints", sums.endpoints);
    js_set_int(counts, "imported_endpoints_ready", sums.ready);
}

const struct job_class imports_job = {
    .name = IMPORT_JOB,
    .create = create,
    .destroy = destroy,
    .synced = synced,
    .list = list,
    .count = count,
};
