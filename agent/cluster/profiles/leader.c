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

#define BOARD_JOB "profile planner"

enum watch_id {
    PROFILES,
    NODES,
    SUMMARIES,
    CONFIGURATIONS,
    N_WATCHES
};

struct leader {
    struct agent *agent;
    const struct lease *lease;
    void (*changed)(void *aux);
    void *aux;

    struct informer *watches[N_WATCHES];
    struct planner *planner;
    struct sender *sender;
    struct timer timer;
};

static void
announce(void *aux)
{
    struct leader *leader = aux;
    leader->changed(leader->aux);
}

bool
leader_listed(const struct leader *leader)
{
    for (size_t i = 0; i < N_WATCHES; i++) {
        if (!informer_listed(leader->watches[i])) {
            return false;
        }
    }
    return true;
}

/* While one watch is failing, the others may speak of objects that it has yet to show. */
static bool
sees_everything(const struct leader *leader)
{
    for (size_t i = 0; i < N_WATCHES; i++) {
        if (informer_error(leader->watches[i])) {
            return false;
        }
    }
    return leader_listed(leader);
}

static void
plan(void *aux)
{
    struct leader *leader = aux;
    if (sees_everything(leader)) {
        int64_t now = clock_wall();
        int64_t next = planner_run(leader->planner, informer_unreadable(leader->watches[PROFILES]),
                                   informer_unreadable(leader->watches[NODES]), now);
        if (next != NEVER) {
            timer_within(&leader->timer, next - now);
        }
        if (planner_is_settled(leader->planner)) {
            metrics_mark_synced(leader->agent->metrics, "profiles");
        }
    }
    announce(leader);
}

/* Watching. */

static void
plan_soon(struct leader *leader)
{
    if (planner_is_behind(leader->planner)) {
        timer_within(&leader->timer, GATHER);
    }
}

static void
on_profile(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    planner_profile_changed(((struct leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_node(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    planner_node_changed(((struct leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_summary(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    planner_summary_changed(((struct leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_configuration(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    planner_configuration_changed(((struct leader *) aux)->planner, old, now);
    plan_soon(aux);
}

static void
on_state(void *aux)
{
    planner_reset(((struct leader *) aux)->planner);
    plan_soon(aux);
}

static void
start_watches(struct leader *leader)
{
    static const struct kube_kind nodes = {"v1", "Node", "nodes"};
    struct informer_spec specs[N_WATCHES] = {
        [PROFILES] = {&profile_kinds[KIND_PROFILE], .view = &profile_view, .changed = on_profile},
        [NODES] = {&nodes, .view = &node_view, .changed = on_node},
        [SUMMARIES] = {&profile_kinds[KIND_SUMMARY], .view = &summary_view, .changed = on_summary},
        [CONFIGURATIONS] = {&profile_kinds[KIND_CONFIGURATION], .view = &configuration_view,
                            .changed = on_configuration},
    };
    for (size_t i = 0; i < N_WATCHES; i++) {
        specs[i].consistent = specs[i].quiet = true;
        specs[i].optional = i != NODES;
        specs[i].state_changed = on_state;
        specs[i].aux = leader;
        leader->watches[i] = informer_create(leader->agent->kube, &specs[i]);
    }
}

/* Writing. */

static void
submit(void *aux, const char *key)
{
    sender_submit(((struct leader *) aux)->sender, key);
}

static void
judged(void *aux, const char *profile, const struct problems *problems)
{
    board_set(((struct leader *) aux)->agent->board, BOARD_JOB, profile, problems);
}

static bool
holds_lease(void *aux, const char *key UNUSED)
{
    return lease_held(((struct leader *) aux)->lease);
}

static bool
begin_write(void *aux, const char *key, struct profile_request *request)
{
    struct leader *leader = aux;
    bool wanted = planner_begin(leader->planner, key, clock_wall(), request);
    plan_soon(leader);
    return wanted;
}

static void
end_write(void *aux, const char *key, bool overtaken)
{
    struct leader *leader = aux;
    planner_end(leader->planner, key, overtaken, clock_wall());
    timer_within(&leader->timer, GATHER);
}

struct leader *
leader_create(struct agent *agent, const struct lease *lease, void (*changed)(void *aux), void *aux)
{
    struct leader *leader = xmalloc(sizeof *leader);
    *leader = (struct leader){.agent = agent, .lease = lease, .changed = changed, .aux = aux};
    struct sender_spec sender = {
        .concurrency = 8,
        .allowed = holds_lease,
        .begin = begin_write,
        .end = end_write,
        .error_changed = announce,
        .aux = leader,
    };
    leader->sender = sender_create(agent, &sender);
    leader->planner =
        planner_create(&(struct planner_spec){config_check_live, submit, judged, leader});
    timer_init(&leader->timer, agent->loop, plan, leader);
    start_watches(leader);
    return leader;
}

void
leader_destroy(struct leader *leader)
{
    if (leader) {
        timer_stop(&leader->timer);
        sender_destroy(leader->sender);
        planner_destroy(leader->planner);
        for (size_t i = 0; i < N_WATCHES; i++) {
            informer_destroy(leader->watches[i]);
        }
        board_clear(leader->agent->board, BOARD_JOB);
        free(leader);
    }
}

/* A write that the server refuses is a failure to show, not something to wait for. */
bool
leader_synced(const struct leader *leader)
{
    return leader_listed(leader) &&
           (planner_is_settled(leader->planner) || sender_error(leader->sender));
}

const char *
leader_error(const struct leader *leader)
{
    for (size_t i = 0; i < N_WATCHES; i++) {
        if (profile_watch_error(leader->watches[i])) {
            return profile_watch_error(leader->watches[i]);
        }
    }
    return sender_error(leader->sender);
}

bool
leader_denied(const struct leader *leader)
{
    for (size_t i = 0; i < N_WATCHES; i++) {
        if (informer_error_status(leader->watches[i]) == 403) {
            return true;
        }
    }
    return false;
}
