#include "agent/daemon/profiles-job.h"

#include <stdlib.h>

#include "agent/cluster/profiles/leader.h"
#include "agent/kube/profile-writer.h"
#include "agent/lease/leases.h"
#include "agent/node/profiles/applier.h"
#include "agent/runtime/timer.h"

#define NAME "profiles"

struct profiles {
    const struct job_context *context;
    struct component *component;
    struct timer timer;
    bool plans; /* Whenever it holds the lease. */

    struct profile_applier *applier; /* NULL if the job is off, or only plans. */
    struct informer *probe;          /* Tells whether NodeProfiles are served. */
    struct candidate *candidate;
    struct profiles_leader *leader;
};

static void
update_soon(void *aux)
{
    struct profiles *job = aux;
    timer_within(&job->timer, 0);
}

static bool
crds_missing(const struct profiles *job)
{
    return (job->applier && profile_applier_missing(job->applier)) ||
           (job->probe && informer_missing(job->probe));
}

static void
start_probe(struct profiles *job)
{
    struct informer_spec spec = {
        .kind = &profile_kinds[KIND_PROFILE],
        .name = INFORMER_NO_OBJECT,
        .optional = true,
        .quiet = true,
        .state_changed = update_soon,
        .aux = job,
    };
    job->probe = informer_create(job->context->kube, &spec);
}

static void
update_lease(struct profiles *job)
{
    bool applier_listed = !job->applier || profile_applier_listed(job->applier);
    if (!job->probe && applier_listed) {
        start_probe(job);
    }
    bool served = job->probe && informer_listed(job->probe) && applier_listed;
    if (!served || !candidate_leads(job->candidate)) {
        profiles_leader_destroy(STEAL(job->leader));
    }
    if (!served) {
        candidate_destroy(STEAL(job->candidate));
    } else if (!job->candidate) {
        struct candidate_spec spec = {
            .lease = NAME, .plans_profiles = true, .changed = update_soon, .aux = job};
        job->candidate = candidate_create(job->context, &spec);
    } else if (job->leader) {
        candidate_report(job->candidate,
                         str_or(profiles_leader_caches(job->leader).error,
                                profiles_leader_write_error(job->leader, OUTCOME_FORBIDDEN)));
    } else if (candidate_leads(job->candidate)) {
        job->leader = profiles_leader_create(job->context, job->candidate, update_soon, job);
    }
}

/* An API server that does not answer is the "kubernetes" component's news.  Returns true if the job
 * is failing, or waiting for that server. */
static bool
report_trouble(const struct profiles *job)
{
    struct cache_state caches =
        job->applier ? profile_applier_caches(job->applier) : CACHE_STATE_CURRENT;
    if (caches.error && job->context->settings->profiles.state == PROFILES_UNREADABLE) {
        component_set(job->component, COMPONENT_FAILING,
                      "%s; no registration is rewritten until this node's NodeSummaries can be "
                      "read, or profiles.enabled is false",
                      caches.error);
        return true;
    }
    if (job->probe) {
        informer_add_state(job->probe, &caches);
    }
    const char *error = job->applier ? profile_applier_write_error(job->applier) : NULL;
    if (job->leader) {
        caches = caches.error ? caches : profiles_leader_caches(job->leader);
        error = str_or(error, profiles_leader_write_error(job->leader, OUTCOME_OK));
    }
    error = str_or(caches.error, error);

    if (caches.unreachable) {
        component_set(job->component, COMPONENT_STARTING, "waiting for Kubernetes");
    } else if (error || candidate_failure(job->candidate)) {
        component_set(job->component, COMPONENT_FAILING, "%s",
                      str_or(error, candidate_failure(job->candidate)));
    }
    return error || candidate_failure(job->candidate);
}

static void
report_state(const struct profiles *job)
{
    struct component *component = job->component;
    if (report_trouble(job)) {
        return;
    } else if (!job->plans && job->context->settings->role != AGENT_ROLE_NODE) {
        component_set(component, COMPONENT_OFF, "no redis.url, so it %s",
                      job->applier ? "only applies" : "cannot plan");
    } else if (crds_missing(job)) {
        component_set(component, COMPONENT_IDLE, "the NodeProfile CRDs are missing");
    } else if (!job->plans && profile_applier_listed(job->applier)) {
        component_set(component, COMPONENT_OK, "applying this node's profiles");
    } else if (job->leader && profiles_leader_caches(job->leader).freshness != FRESHNESS_UNKNOWN) {
        component_set(component, COMPONENT_OK, "planning for all nodes");
    } else if (job->leader || !job->candidate) {
        component_set(component, COMPONENT_STARTING, "listing");
    } else {
        candidate_show_standing_by(job->candidate, component);
    }
}

static void
update(void *aux)
{
    struct profiles *job = aux;
    if (job->plans) {
        update_lease(job);
    }
    report_state(job);
}

static void *
create(const struct job_context *context)
{
    struct profiles *job = xcalloc(1, sizeof *job);
    job->context = context;
    job->component = health_add(context->health, NAME);
    if (!context->settings->profiles.enabled) {
        component_set(job->component, COMPONENT_OFF, "profiles.enabled is false");
        return job;
    }
    timer_init(&job->timer, context->loop, update, job);
    enum agent_role role = context->settings->role;
    job->plans = role != AGENT_ROLE_NODE && leases_enabled(context->leases);
    if (role == AGENT_ROLE_CLUSTER) {
        update_soon(job);
    } else {
        job->applier = profile_applier_create(context, update_soon, job);
    }
    return job;
}

static void
destroy(void *state)
{
    struct profiles *job = state;
    timer_stop(&job->timer);
    profiles_leader_destroy(job->leader);
    candidate_destroy(job->candidate);
    informer_destroy(job->probe);
    profile_applier_destroy(job->applier);
    free(job);
}

static void
reconfigure(void *state)
{
    struct profiles *job = state;
    if (job->applier) {
        profile_applier_reconfigure(job->applier);
    }
}

static bool
synced(const void *state)
{
    const struct profiles *job = state;
    if (job->applier && !profile_applier_synced(job->applier)) {
        return false;
    }
    if (!job->plans || crds_missing(job)) {
        return true;
    }
    if (job->leader) {
        return profiles_leader_synced(job->leader);
    }
    return job->candidate && candidate_rests(job->candidate);
}

static json_object *
list(void *state)
{
    const struct profiles *job = state;
    return job->applier ? profile_applier_list(job->applier) : json_object_new_array();
}

static void
count(const void *state, json_object *counts)
{
    AUTO_JSON json_object *rows = list((void *) state);
    js_set_int(counts, NAME, (int64_t) js_length(rows));
}

const struct job_class profiles_job = {
    .name = NAME,
    .create = create,
    .destroy = destroy,
    .reconfigure = reconfigure,
    .synced = synced,
    .list = list,
    .count = count,
};
