#include "agent/cluster/profiles/leader.h"

#include <stdlib.h>

#include "agent/kube/informer.h"
#include "agent/kube/profile-writer.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/timer.h"
#include "agent/settings/config.h"
#include "k8s/profiles/planner.h"

/* Changes within this many milliseconds are planned together. */
#define GATHER 10

#define PROBLEM_OWNER "profile planner"

enum watch_id {
    PROFILES,
    NODES,
    SUMMARIES,
    CONFIGURATIONS,
    N_WATCHES
};

struct profiles_leader {
    const struct job_context *context;
    const struct candidate *candidate;
    void (*changed)(void *aux);
    void *aux;

    struct informer *watches[N_WATCHES];
    struct profile_planner *planner;
    struct profile_writer *writer;
    struct timer timer;
};

static void
announce(void *aux)
{
    struct profiles_leader *leader = aux;
    leader->changed(leader->aux);
}

struct cache_state
profiles_leader_caches(const struct profiles_leader *leader)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    for (size_t i = 0; i < N_WATCHES; i++) {
        informer_add_state(leader->watches[i], &state);
        if (informer_missing(leader->watches[i])) {
            state.freshness = FRESHNESS_UNKNOWN; /* The job is about to end this leader. */
        }
    }
    return state;
}

/* While one watch is failing, the others may speak of objects that it has yet to show. */
static bool
sees_everything(const struct profiles_leader *leader)
{
    return profiles_leader_caches(leader).freshness == FRESHNESS_CURRENT;
}

static void
plan(void *aux)
{
    struct profiles_leader *leader = aux;
    if (sees_everything(leader)) {
        int64_t now = clock_wall();
        int64_t next =
            profile_planner_run(leader->planner, informer_unreadable(leader->watches[PROFILES]),
                                informer_unreadable(leader->watches[NODES]), now);
        if (next != NEVER) {
            timer_within(&leader->timer, next - now);
        }
        if (profile_planner_is_settled(leader->planner)) {
            metrics_mark_synced(leader->context->metrics, "profiles");
        }
    }
    announce(leader);
}

/* Watching. */

static void
plan_soon(struct profiles_leader *leader)
{
    if (profile_planner_is_behind(leader->planner)) {
        timer_within(&leader->timer, GATHER);
    }
}

static void
on_profile(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    profile_planner_profile_changed(((struct profiles_leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_node(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    profile_planner_node_changed(((struct profiles_leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_summary(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    profile_planner_summary_changed(((struct profiles_leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_configuration(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    profile_planner_configuration_changed(((struct profiles_leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_state(void *aux)
{
    profile_planner_reset(((struct profiles_leader *) aux)->planner);
    plan_soon(aux);
    announce(aux);
}

static void
start_watches(struct profiles_leader *leader)
{
    struct informer_spec specs[N_WATCHES] = {
        [PROFILES] = {&profile_kinds[KIND_PROFILE], .view = &profile_view, .changed = on_profile},
        [NODES] = {&kube_nodes, .view = &node_view, .changed = on_node},
        [SUMMARIES] = {&profile_kinds[KIND_SUMMARY], .view = &summary_view, .changed = on_summary},
        [CONFIGURATIONS] = {&profile_kinds[KIND_CONFIGURATION], .view = &configuration_view,
                            .changed = on_configuration},
    };
    for (size_t i = 0; i < N_WATCHES; i++) {
        specs[i].consistent = specs[i].quiet = true;
        specs[i].optional = i != NODES;
        specs[i].state_changed = on_state;
        specs[i].aux = leader;
        leader->watches[i] = informer_create(leader->context->kube, &specs[i]);
    }
}

/* Writing. */

static void
submit(void *aux, const char *key)
{
    profile_writer_submit(((struct profiles_leader *) aux)->writer, key);
}

static void
judged(void *aux, const char *profile, const struct problems *problems)
{
    problem_set_set(((struct profiles_leader *) aux)->context->problem_set, PROBLEM_OWNER, profile,
                    problems);
}

static bool
holds_lease(void *aux, const char *key UNUSED)
{
    return candidate_leads(((struct profiles_leader *) aux)->candidate);
}

static bool
begin_write(void *aux, const char *key, struct profile_request *request)
{
    struct profiles_leader *leader = aux;
    bool wanted = profile_planner_begin(leader->planner, key, clock_wall(), request);
    plan_soon(leader);
    return wanted;
}

static void
end_write(void *aux, const char *key, bool overtaken)
{
    struct profiles_leader *leader = aux;
    profile_planner_end(leader->planner, key, overtaken, clock_wall());
    timer_within(&leader->timer, GATHER);
}

struct profiles_leader *
profiles_leader_create(const struct job_context *context, const struct candidate *candidate,
                       void (*changed)(void *aux), void *aux)
{
    struct profiles_leader *leader = xmalloc(sizeof *leader);
    *leader = (struct profiles_leader){
        .context = context, .candidate = candidate, .changed = changed, .aux = aux};
    struct profile_writer_spec writer = {
        .concurrency = 8,
        .allowed = holds_lease,
        .begin = begin_write,
        .end = end_write,
        .error_changed = announce,
        .aux = leader,
    };
    leader->writer = profile_writer_create(context->kube, context->queue, &writer);
    leader->planner = profile_planner_create(&(struct profile_planner_spec){
        config_check_live, submit, judged, leader, PROFILE_MOST_SUMMARIES});
    timer_init(&leader->timer, context->loop, plan, leader);
    start_watches(leader);
    return leader;
}

void
profiles_leader_destroy(struct profiles_leader *leader)
{
    if (leader) {
        timer_stop(&leader->timer);
        profile_writer_destroy(leader->writer);
        profile_planner_destroy(leader->planner);
        for (size_t i = 0; i < N_WATCHES; i++) {
            informer_destroy(leader->watches[i]);
        }
        problem_set_clear(leader->context->problem_set, PROBLEM_OWNER);
        free(leader);
    }
}

/* A write that the server refuses is a failure to show, not something to wait for. */
bool
profiles_leader_synced(const struct profiles_leader *leader)
{
    return profiles_leader_caches(leader).freshness != FRESHNESS_UNKNOWN &&
           (profile_planner_is_settled(leader->planner) ||
            profile_writer_error(leader->writer, OUTCOME_OK));
}

const char *
profiles_leader_write_error(const struct profiles_leader *leader, enum outcome outcome)
{
    return profile_writer_error(leader->writer, outcome);
}
