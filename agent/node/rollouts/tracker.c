#include <stdlib.h>

#include "agent/kube/informer.h"
#include "agent/kube/local-watches.h"
#include "agent/lease/leases.h"
#include "agent/node/rollouts/kinds.h"
#include "agent/node/rollouts/state.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/problem-set.h"
#include "k8s/objects/scope.h"
#include "k8s/util/text.h"

/* How many TTLs a rescuer waits between reads while the Rollout is promoted and all is well. */
#define QUIET_TTLS 10

void
tracker_wake(struct tracker *tracker)
{
    tracker->retired = false;
    tracker->stale |= tracker->reconciling;
    timer_within(&tracker->review_timer, 0);
}

static void
wake(void *aux)
{
    tracker_wake(aux);
}

static void
replace_view(struct rollout **slot, const struct rollout *rollout)
{
    struct rollout *old = *slot;
    *slot = rollout_retain(rollout);
    rollout_release(old);
}

void
tracker_adopt(struct tracker *tracker, const struct rollout *rollout)
{
    replace_view(&tracker->rollout, rollout);
    if (rollout && rollout->form == FORM_ISTIO) {
        replace_view(&tracker->former, NULL);
    } else if (rollout && rollout->form == FORM_ANNOTATION && !rollout->problems.count) {
        replace_view(&tracker->former, rollout);
        tracker->clean_up_tries = 0;
    }
}

static void
on_rollout(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now)
{
    struct tracker *tracker = aux;
    tracker->n_events++;
    tracker_adopt(tracker, now);
    tracker_wake(tracker);
}

static enum routing_mode
due_mode(const struct tracker *tracker)
{
    struct rollout_options options = rollouts_options_in_force(tracker->job);
    const struct node_cache *cache = local_cache(tracker->job->context->local);
    if (!tracker->rollout) {
        return MODE_NONE;
    }
    return index_lookup(tracker->rollout, cache, &options).ignored
               ? MODE_OFF
               : rollout_mode(tracker->rollout, options.mode);
}

enum role
tracker_due_role(const struct tracker *tracker)
{
    const struct rollouts *job = tracker->job;
    enum routing_mode mode = due_mode(tracker);
    bool leads = lease_held(tracker->lease) && rollouts_may_lead(job);
    if (mode == MODE_NONE && tracker->former && leads &&
        rollouts_options_in_force(job).mode >= MODE_GUARD) {
        return ROLE_CLEANER;
    }
    if (mode < MODE_GUARD) {
        return mode == MODE_OBSERVE ? ROLE_OBSERVER : ROLE_IDLE;
    }
    if (leads) {
        return ROLE_LEADER;
    }
    bool leaderless = leases_in_emergency(job->context->leases) || lease_is_stuck(tracker->lease);
    return leaderless && rollouts_may_lead(job) ? ROLE_EMERGENCY : ROLE_STANDBY;
}

bool
tracker_may_write(const struct tracker *tracker)
{
    /* This asks the lease, and so the clock, afresh. */
    return tracker->role >= ROLE_LEADER && tracker_due_role(tracker) == tracker->role;
}

bool
tracker_plan(struct tracker *tracker, struct routing *routing)
{
    rollout_watches_follow(tracker->watches, tracker->rollout);
    struct readiness readiness = rollout_watches_readiness(tracker->watches);
    if (readiness.state != WATCHES_READY) {
        rollout_status_from_readiness(tracker, readiness);
        return false;
    }
    *routing = rollout_watches_plan(tracker->watches, tracker->rollout);
    return true;
}

/* A rescuer has no watch on ReplicaSets or Istio, so it reads them now and then. */
static int64_t
emergency_interval(struct tracker *tracker, const struct routing *routing)
{
    int64_t ttl = tracker->job->context->settings->redis.lease_ttl;
    bool quiet = routing->decision.rule == RULE_NONE ||
                 (routing->decision.rule == RULE_PROMOTED && tracker->status.settled);
    int64_t most = quiet ? QUIET_TTLS * ttl : ttl;
    return rng_between(&tracker->job->rng, most / 2, most);
}

bool
tracker_judge(struct tracker *tracker, const struct rollout *rollout, const struct routing *routing)
{
    struct rollouts *job = tracker->job;
    struct guard_input input = {
        .rollout = rollout,
        .routing = routing,
        .mode = rollout_mode(rollout, rollouts_options_in_force(job).mode),
        .delay = job->context->settings->rollouts.guard_delay,
        .now = clock_now(),
    };
    struct verdict verdict = {VERDICT_REST, NEVER};
    if (tracker->role != ROLE_OBSERVER) {
        verdict = guard_judge(&tracker->guard, &input, &job->rng);
    }
    if (tracker->role == ROLE_EMERGENCY && !decision_is_emergency(&routing->decision)) {
        verdict = (struct verdict){VERDICT_REST, NEVER};
    }
    if (verdict.kind != VERDICT_WRITE) {
        problems_clear(&tracker->refusal);
    }
    rollout_status_from_plan(tracker, routing, verdict);

    if (tracker->role == ROLE_EMERGENCY) {
        timer_within(&tracker->alarm, emergency_interval(tracker, routing));
    }
    if (verdict.until != NEVER) {
        timer_within(&tracker->alarm, verdict.until - input.now);
    }
    return verdict.kind == VERDICT_WRITE;
}

static void
on_alarm(void *aux)
{
    struct tracker *tracker = aux;
    if (tracker->role == ROLE_EMERGENCY) {
        worker_submit(tracker->job->worker, tracker->key);
    } else {
        tracker_wake(tracker);
    }
}

/* Nothing carries over from one role to the next. */
static void
take_role(struct tracker *tracker, enum role role)
{
    worker_cancel(tracker->job->worker, tracker->key);
    timer_stop(&tracker->alarm);
    guard_clear(&tracker->guard);
    problems_clear(&tracker->refusal);
    rollout_watches_destroy(STEAL(tracker->watches));
    tracker->role = role;
    if (role == ROLE_LEADER || role == ROLE_OBSERVER) {
        tracker->watches = rollout_watches_create(tracker->job->context->kube, wake, tracker);
        rollout_watches_follow(tracker->watches, tracker->rollout);
    }
}

static void
stand_for_lease(struct tracker *tracker)
{
    if (tracker->role < ROLE_STANDBY) {
        lease_drop(STEAL(tracker->lease));
        return;
    }
    if (!tracker->lease) {
        AUTO_FREE char *name = xasprintf("rollout/%s", tracker->key);
        tracker->lease = lease_want(tracker->job->context->leases, name, wake, tracker);
    }
    lease_set_able(tracker->lease, rollouts_may_lead(tracker->job));
}

static void
act_as_watcher(struct tracker *tracker)
{
    AUTO_ROUTING struct routing routing = {0};
    bool due =
        tracker_plan(tracker, &routing) && tracker_judge(tracker, tracker->rollout, &routing);
    if (due && decision_is_emergency(&routing.decision)) {
        worker_submit_urgent(tracker->job->worker, tracker->key);
    } else if (due || (!tracker->has_pod && tracker->status.settled)) {
        /* The pod may have left because of a change that our watch has yet to bring. */
        worker_submit(tracker->job->worker, tracker->key);
    }
}

static void
act(struct tracker *tracker)
{
    struct rollouts *job = tracker->job;
    if (tracker->role == ROLE_LEADER || tracker->role == ROLE_OBSERVER) {
        act_as_watcher(tracker);
    } else if (tracker->role == ROLE_EMERGENCY) {
        int64_t ttl = job->context->settings->redis.lease_ttl;
        timer_within(&tracker->alarm, rng_between(&job->rng, 0, ttl / 2));
    } else if (tracker->role == ROLE_CLEANER) {
        worker_submit(job->worker, tracker->key);
    } else {
        rollout_status_from_rollout(tracker);
    }
}

static bool
is_wanted(const struct tracker *tracker, enum role role)
{
    struct rollout_options options = rollouts_options_in_force(tracker->job);
    bool finishing = role == ROLE_CLEANER || (role == ROLE_LEADER && !tracker->retired);
    return rollouts_are_on(tracker->job) && (tracker->has_pod || finishing) &&
           namespace_scope(tracker->ns, options.allow_namespaces, options.deny_namespaces) ==
               SCOPE_IN;
}

static void
review(void *aux)
{
    struct tracker *tracker = aux;
    const struct node_cache *cache = local_cache(tracker->job->context->local);
    rollouts_note_change(tracker->job);
    tracker->has_pod = index_pod(cache, tracker->ns, tracker->name, NULL) != NULL;
    tracker->mode = due_mode(tracker);

    enum role role = tracker_due_role(tracker);
    if (!is_wanted(tracker, role)) {
        tracker_destroy(tracker);
        return;
    }
    if (role != tracker->role) {
        take_role(tracker, role);
        rollout_status_from_rollout(tracker);
    }
    stand_for_lease(tracker);

    /* In the middle of a turn the objects are half way, which the guard must not see. */
    if (!tracker->reconciling) {
        act(tracker);
    }
}

bool
tracker_is_synced(const struct tracker *tracker)
{
    if (timer_is_set(&tracker->review_timer) ||
        !(informer_listed(tracker->watch) || informer_missing(tracker->watch))) {
        return false;
    }
    if (tracker->role == ROLE_STANDBY) {
        return lease_decided(tracker->lease) || !rollouts_may_lead(tracker->job);
    }
    return !tracker->watches ||
           rollout_watches_readiness(tracker->watches).state != WATCHES_LISTING;
}

struct tracker *
tracker_create(struct rollouts *job, const char *ns, const char *name)
{
    struct tracker *tracker = xcalloc(1, sizeof *tracker);
    tracker->job = job;
    tracker->key = object_key(ns, name);
    tracker->ns = xstrdup(ns);
    tracker->name = xstrdup(name);
    timer_init(&tracker->review_timer, job->context->loop, review, tracker);
    timer_init(&tracker->alarm, job->context->loop, on_alarm, tracker);
    rollout_status_from_rollout(tracker);
    tracker->watch = informer_create(job->context->kube, &(struct informer_spec){
                                                             .kind = &kube_rollouts,
                                                             .ns = ns,
                                                             .name = name,
                                                             .view = &rollout_view,
                                                             .optional = true,
                                                             .changed = on_rollout,
                                                             .state_changed = wake,
                                                             .aux = tracker,
                                                         });
    dict_put(&job->trackers, tracker->key, tracker);
    return tracker;
}

void
tracker_destroy(struct tracker *tracker)
{
    take_role(tracker, ROLE_IDLE);
    timer_stop(&tracker->review_timer);
    lease_drop(tracker->lease);
    informer_destroy(tracker->watch);
    problem_set_set(tracker->job->context->problem_set, ROLLOUTS_JOB, tracker->key, NULL);
    dict_remove(&tracker->job->trackers, tracker->key);

    rollout_status_clear(&tracker->status);
    rollout_release(tracker->rollout);
    rollout_release(tracker->former);
    free(tracker->key);
    free(tracker->ns);
    free(tracker->name);
    free(tracker);
}
