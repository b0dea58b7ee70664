#include "agent/daemon/profiles-job.h"

#include <stdlib.h>

#include "agent/cluster/profiles/leader.h"
#include "agent/kube/profile-writer.h"
#include "agent/node/profiles/applier.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"

#define NAME "profiles"

/* How long a node that was denied a watch leaves the lease to the others. */
#define STAND_BACK SECONDS(10)

struct profiles {
    struct agent *agent;
    struct component *component;
    struct timer timer;

    struct profile_applier *applier; /* NULL if the job is off. */
    struct informer *probe;          /* Tells whether NodeProfiles are served. */
    struct lease *lease;
    struct profiles_leader *leader;

    char *denial; /* Why we stand back, until a later attempt has listed everything. */
    int64_t denied_until;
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
    return profile_applier_missing(job->applier) || (job->probe && informer_missing(job->probe));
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
    job->probe = informer_create(job->agent->kube, &spec);
}

static void
set_leading(struct profiles *job, bool leading)
{
    if (leading && !job->leader) {
        job->leader = profiles_leader_create(job->agent, job->lease, update_soon, job);
        kube_probe_every(job->agent->kube, NAME, job->agent->settings->redis.lease_ttl / 3);
    } else if (!leading && job->leader) {
        profiles_leader_destroy(STEAL(job->leader));
        kube_probe_every(job->agent->kube, NAME, 0);
    }
}

/* A dry run does not count here: see sender.h. */
static bool
is_able(struct profiles *job)
{
    if (job->leader && profiles_leader_denied(job->leader)) {
        xreplace(&job->denial, xstrdup_or_null(profiles_leader_error(job->leader)));
        job->denied_until = clock_now() + STAND_BACK;
    } else if (job->leader ? profiles_leader_listed(job->leader)
                           : lease_holder(job->lease) && clock_now() >= job->denied_until) {
        xreplace(&job->denial, NULL);
    }
    return clock_now() >= job->denied_until &&
           kube_outage(job->agent->kube) < job->agent->settings->redis.lease_ttl;
}

static void
update_lease(struct profiles *job)
{
    if (!job->probe && profile_applier_listed(job->applier)) {
        start_probe(job);
    }
    if (!job->probe || !informer_listed(job->probe) || !profile_applier_listed(job->applier)) {
        set_leading(job, false);
        lease_drop(STEAL(job->lease));
        xreplace(&job->denial, NULL);
        return;
    }

    if (!job->lease) {
        job->lease = lease_want(job->agent->leases, NAME, update_soon, job);
    }
    bool able = is_able(job);
    lease_set_able(job->lease, able);
    set_leading(job, able && lease_held(job->lease));

    /* Nothing announces that an outage has grown long, or has ended. */
    if (job->leader || !able || job->denial) {
        timer_within(&job->timer, job->agent->settings->redis.lease_ttl / 3);
    }
}

static void
report_state(const struct profiles *job)
{
    struct component *component = job->component;
    AUTO_FREE char *own_error = profile_applier_error(job->applier);
    const char *error = own_error ? own_error : profile_watch_error(job->probe);
    error = error || !job->leader ? error : profiles_leader_error(job->leader);
    error = error ? error : job->denial;

    if (error) {
        component_set(component, COMPONENT_FAILING, "%s", error);
    } else if (!leases_enabled(job->agent->leases)) {
        component_set(component, COMPONENT_OFF, "no redis.url, so it only applies");
    } else if (crds_missing(job)) {
        component_set(component, COMPONENT_IDLE, "the NodeProfile CRDs are missing");
    } else if (job->leader && profiles_leader_listed(job->leader)) {
        component_set(component, COMPONENT_OK, "planning for all nodes");
    } else if (job->leader || !job->lease) {
        component_set(component, COMPONENT_STARTING, "listing");
    } else if (lease_holder(job->lease)) {
        component_set(component, COMPONENT_STANDBY, "%s plans", lease_holder(job->lease));
    } else {
        component_set(component, lease_decided(job->lease) ? COMPONENT_STANDBY : COMPONENT_STARTING,
                      "waiting for the lease");
    }
}

static void
update(void *aux)
{
    struct profiles *job = aux;
    if (leases_enabled(job->agent->leases)) {
        update_lease(job);
    }
    report_state(job);
}

static void *
create(struct agent *agent)
{
    struct profiles *job = xcalloc(1, sizeof *job);
    job->agent = agent;
    job->component = health_add(agent->health, NAME);
    if (!agent->settings->profiles.enabled) {
        component_set(job->component, COMPONENT_OFF, "profiles.enabled is false");
        return job;
    }
    timer_init(&job->timer, agent->loop, update, job);
    job->applier = profile_applier_create(agent, update_soon, job);
    return job;
}

static void
destroy(void *state)
{
    struct profiles *job = state;
    timer_stop(&job->timer);
    set_leading(job, false);
    lease_drop(job->lease);
    informer_destroy(job->probe);
    profile_applier_destroy(job->applier);
    free(job->denial);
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
    if (!job->applier) {
        return true;
    }
    if (!profile_applier_synced(job->applier)) {
        return false;
    }
    if (!leases_enabled(job->agent->leases) || crds_missing(job)) {
        return true;
    }
    if (job->leader) {
        return profiles_leader_synced(job->leader);
    }
    return leases_in_emergency(job->agent->leases) ||
           (job->lease && lease_decided(job->lease) && !lease_held(job->lease));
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
