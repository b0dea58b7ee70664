#include "agent/cluster/names/job.h"

#include <stdlib.h>

#include "agent/cluster/names/auditor.h"
#include "agent/lease/leases.h"
#include "agent/names/names.h"
#include "agent/names/records.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"

#define LEASE "names"

struct audit_job {
    const struct job_context *context;
    const struct name_records *records;
    struct component *component;
    struct timer timer;
    struct hook on_records;

    struct candidate *candidate;
    struct auditor *auditor;
};

static void
update_soon(void *aux)
{
    struct audit_job *job = aux;
    timer_within(&job->timer, 0);
}

static void
on_records(void *aux, const void *event UNUSED)
{
    update_soon(aux);
}

/* The lease only saves duplicate work.  So the few agents of the role "cluster" can do without it,
 * but not every node. */
static bool
is_off(const struct audit_job *job)
{
    return !leases_enabled(job->context->leases) &&
           job->context->settings->role != AGENT_ROLE_CLUSTER;
}

static void
update_auditor(struct audit_job *job)
{
    const struct job_context *context = job->context;
    bool wanted = name_records_served(job->records) && !is_off(job);
    if (wanted && !job->candidate && leases_enabled(context->leases)) {
        struct candidate_spec spec = {
            .lease = LEASE, .needs_consul = true, .changed = update_soon, .aux = job};
        job->candidate = candidate_create(context, &spec);
    }

    if (!wanted || (job->candidate && !candidate_leads(job->candidate))) {
        auditor_destroy(STEAL(job->auditor));
    } else if (!job->auditor) {
        job->auditor = auditor_create(context, job->candidate, update_soon, job);
    }

    if (!wanted) {
        candidate_destroy(STEAL(job->candidate));
    } else if (job->candidate && job->auditor) {
        candidate_report(job->candidate,
                         str_or(auditor_caches(job->auditor).error,
                                auditor_write_error(job->auditor, OUTCOME_FORBIDDEN)));
    }
}

static void
report_auditor(const struct audit_job *job)
{
    const char *error =
        str_or(auditor_write_error(job->auditor, OUTCOME_OK), auditor_catalog_error(job->auditor));
    candidate_show_leading(job->candidate, job->component, auditor_caches(job->auditor), error,
                           "looking for outsiders, and sweeping");
}

static void
update(void *aux)
{
    struct audit_job *job = aux;
    update_auditor(job);

    if (is_off(job)) {
        component_set(job->component, COMPONENT_OFF, "redis.url is not set");
    } else if (name_records_lack(job->records)) {
        component_set(job->component, COMPONENT_IDLE, "%s", name_records_lack(job->records));
    } else if (job->auditor) {
        report_auditor(job);
    } else if (job->candidate) {
        candidate_show_standing_by(job->candidate, job->component);
    }
}

static void *
create(const struct job_context *context)
{
    struct audit_job *job = xcalloc(1, sizeof *job);
    job->context = context;
    job->records = names_records(context->names);
    job->component = health_add(context->health, NAME_AUDIT_JOB);
    timer_init(&job->timer, context->loop, update, job);
    hook_add(&job->on_records, name_records_hooks(names_records(context->names)), on_records, job);
    update(job);
    return job;
}

static void
destroy(void *state)
{
    struct audit_job *job = state;
    hook_remove(&job->on_records);
    auditor_destroy(job->auditor);
    candidate_destroy(job->candidate);
    timer_stop(&job->timer);
    free(job);
}

static bool
synced(const void *state)
{
    const struct audit_job *job = state;
    if (is_off(job) || name_records_lack(job->records)) {
        return true;
    } else if (job->auditor) {
        return auditor_synced(job->auditor);
    }
    return job->candidate && candidate_rests(job->candidate);
}

static void
count(const void *state, json_object *counts)
{
    const struct audit_job *job = state;
    js_set_int(counts, "names", job->auditor ? (int64_t) auditor_count(job->auditor) : 0);
    js_set_int(counts, "names_shared",
               job->auditor ? (int64_t) auditor_count_shared(job->auditor) : 0);
}

const struct job_class name_audit_job = {
    .name = NAME_AUDIT_JOB,
    .create = create,
    .destroy = destroy,
    .synced = synced,
    .count = count,
};
