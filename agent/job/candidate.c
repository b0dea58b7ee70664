#include "agent/job/candidate.h"

#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/job/fitness.h"
#include "agent/kube/client.h"
#include "agent/lease/leases.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "agent/settings/config.h"
#include "k8s/util/text.h"

#define SHORTEST_INTERVAL 50

struct candidate {
    const struct job_context *context;
    struct candidate_spec spec;
    char *name;
    struct lease *lease;

    struct fitness fitness;
    char *unfit;    /* Why, or NULL. */
    bool rejudging; /* Something has changed since that was judged. */

    struct timer timer;
    struct hook on_config, on_kube, on_consul, on_leases;
    uint64_t told; /* A hash of what the job last heard. */
};

static bool
is_leaderless(const struct candidate *candidate)
{
    return leases_in_emergency(candidate->context->leases) || lease_is_stuck(candidate->lease);
}

/* The node has only just started, and has yet to learn whether it is fit. */
static bool
is_starting(const struct candidate *candidate)
{
    const struct job_context *context = candidate->context;
    return (!candidate->spec.plans_profiles &&
            context->settings->profiles.state == PROFILES_UNREAD) ||
           (candidate->spec.needs_consul && !consul_client_ready(context->consul) &&
            !consul_client_error(context->consul));
}

/* The settings are asked afresh, since a job may hear of a change to them before we do. */
static bool
settings_forbid(const struct candidate *candidate)
{
    const struct settings *settings = candidate->context->settings;
    return !candidate->spec.plans_profiles &&
           (settings->dry_run || settings->profiles.state != PROFILES_KNOWN);
}

enum candidacy
candidate_state(const struct candidate *candidate)
{
    if (!candidate) {
        return CANDIDATE_UNFIT;
    } else if (settings_forbid(candidate)) {
        return is_starting(candidate) ? CANDIDATE_WAITING : CANDIDATE_UNFIT;
    } else if (candidate->unfit) {
        return is_starting(candidate) || candidate->rejudging ? CANDIDATE_WAITING : CANDIDATE_UNFIT;
    } else if (lease_held(candidate->lease)) {
        return CANDIDATE_LEADING;
    } else if (is_leaderless(candidate)) {
        return CANDIDATE_LEADERLESS;
    }
    /* A lease that was seen to be free is about to be ours, or another's. */
    return lease_decided(candidate->lease) && lease_holder(candidate->lease) ? CANDIDATE_STANDBY
                                                                             : CANDIDATE_WAITING;
}

bool
candidate_rests(const struct candidate *candidate)
{
    enum candidacy state = candidate_state(candidate);
    return state != CANDIDATE_WAITING && state != CANDIDATE_LEADING;
}

bool
candidate_leads(const struct candidate *candidate)
{
    return candidate_state(candidate) == CANDIDATE_LEADING;
}

static void
judge(struct candidate *candidate)
{
    const struct job_context *context = candidate->context;
    const struct settings *settings = context->settings;
    bool plans_profiles = candidate->spec.plans_profiles;
    const char *holder = lease_holder(candidate->lease);
    struct fitness_input input = {
        .now = clock_now(),
        .ttl = settings->redis.lease_ttl,
        .dry_run = !plans_profiles && settings->dry_run,
        .profiles_unknown = !plans_profiles && settings->profiles.state != PROFILES_KNOWN,
        .kube_outage = kube_outage(context->kube),
        .consul_outage = candidate->spec.needs_consul ? consul_client_outage(context->consul) : 0,
        .working = candidate_state(candidate) >= CANDIDATE_LEADERLESS,
        .taken = holder && !str_eq(holder, settings->node_name),
    };
    xreplace(&candidate->unfit, xstrdup_or_null(fitness_judge(&candidate->fitness, &input)));
    candidate->rejudging = false;
    lease_set_able(candidate->lease, !candidate->unfit);

    /* Quiet watches cannot show that the API server has gone, or is back. */
    int64_t interval = MAX(input.ttl / 3, SHORTEST_INTERVAL);
    bool probing = candidate_leads(candidate) || input.kube_outage;
    kube_probe_every(context->kube, candidate->name, probing ? interval : 0);

    bool clock_runs = input.kube_outage || input.consul_outage || candidate->fitness.trouble;
    if ((input.working && clock_runs) || candidate->fitness.failure) {
        timer_within(&candidate->timer, interval);
    }
}

static void
update(void *aux)
{
    struct candidate *candidate = aux;
    judge(candidate);

    AUTO_FREE char *detail = NULL;
    candidate_describe(candidate, &detail);
    uint64_t news = hash_string(HASH_BASIS + candidate_state(candidate), detail);
    news = hash_string(news, str_or(candidate_holder(candidate), ""));
    if (news != candidate->told) {
        candidate->told = news;
        candidate->spec.changed(candidate->spec.aux);
    }
}

static void
update_soon(void *aux, const void *event UNUSED)
{
    struct candidate *candidate = aux;
    candidate->rejudging = true;
    timer_within(&candidate->timer, 0);
}

struct candidate *
candidate_create(const struct job_context *context, const struct candidate_spec *spec)
{
    struct candidate *candidate = xmalloc(sizeof *candidate);
    *candidate =
        (struct candidate){.context = context, .spec = *spec, .name = xstrdup(spec->lease)};
    candidate->lease = lease_want(context->leases, spec->lease, update, candidate);
    timer_init(&candidate->timer, context->loop, update, candidate);
    hook_add(&candidate->on_config, config_hooks(context->config), update_soon, candidate);
    hook_add(&candidate->on_kube, kube_hooks(context->kube), update_soon, candidate);
    hook_add(&candidate->on_leases, leases_hooks(context->leases), update_soon, candidate);
    if (spec->needs_consul) {
        hook_add(&candidate->on_consul, consul_client_hooks(context->consul), update_soon,
                 candidate);
    }
    judge(candidate);
    update_soon(candidate, NULL);
    return candidate;
}

void
candidate_destroy(struct candidate *candidate)
{
    if (candidate) {
        hook_remove(&candidate->on_config);
        hook_remove(&candidate->on_kube);
        hook_remove(&candidate->on_consul);
        hook_remove(&candidate->on_leases);
        timer_stop(&candidate->timer);
        kube_probe_every(candidate->context->kube, candidate->name, 0);
        lease_drop(candidate->lease);
        fitness_clear(&candidate->fitness);
        free(candidate->unfit);
        free(candidate->name);
        free(candidate);
    }
}

void
candidate_report(struct candidate *candidate, const char *trouble)
{
    if (!str_eq(trouble, candidate->fitness.trouble)) {
        fitness_report(&candidate->fitness, trouble, clock_now());
        update_soon(candidate, NULL);
    }
}

const char *
candidate_failure(const struct candidate *candidate)
{
    return candidate ? candidate->fitness.failure : NULL;
}

const char *
candidate_holder(const struct candidate *candidate)
{
    return candidate ? lease_holder(candidate->lease) : NULL;
}

enum component_state
candidate_describe(const struct candidate *candidate, char **detail)
{
    enum candidacy state = candidate_state(candidate);
    const char *holder = candidate_holder(candidate);
    if (candidate->fitness.failure) {
        *detail = xstrdup(candidate->fitness.failure);
        return COMPONENT_FAILING;
    } else if (candidate->unfit) {
        *detail = xasprintf("not standing for the lease, since %s", candidate->unfit);
    } else if (state == CANDIDATE_LEADERLESS) {
        *detail = xstrdup("no node can take the lease without Redis");
    } else {
        *detail =
            holder ? xasprintf("%s holds the lease", holder) : xstrdup("asking for the lease");
    }
    return state == CANDIDATE_WAITING ? COMPONENT_STARTING : COMPONENT_STANDBY;
}

void
candidate_show_standing_by(const struct candidate *candidate, struct component *component)
{
    AUTO_FREE char *detail = NULL;
    enum component_state state = candidate_describe(candidate, &detail);
    component_set(component, state, "%s", detail);
}

void
candidate_show_leading(const struct candidate *candidate, struct component *component,
                       struct cache_state caches, const char *error, const char *doing)
{
    error = str_or(str_or(caches.error, error), candidate_failure(candidate));
    if (caches.unreachable) {
        component_set(component, COMPONENT_STARTING, "waiting for Kubernetes");
    } else if (candidate && candidate->spec.needs_consul &&
               !consul_client_ready(candidate->context->consul)) {
        component_set(component, COMPONENT_STARTING, "waiting for Consul");
    } else if (error) {
        component_set(component, COMPONENT_FAILING, "%s", error);
    } else if (caches.freshness == FRESHNESS_UNKNOWN) {
        component_set(component, COMPONENT_STARTING, "listing");
    } else {
        component_set(component, COMPONENT_OK, "%s", doing);
    }
}
