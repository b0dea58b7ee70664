#include <stdlib.h>

#include "agent/kube/events.h"
#include "agent/node/rollouts/fetch.h"
#include "agent/node/rollouts/kinds.h"
#include "agent/node/rollouts/state.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "k8s/util/text.h"

#define QUICK_CONFLICTS 3 /* After so many in a row, the next try waits. */
#define CLEAN_UP_TRIES 5

struct turn {
    struct write *write;
    struct tracker *tracker;
    struct kube *kube;
    unsigned long n_events; /* The tracker's, when the Rollout was asked for. */

    struct rollout *rollout; /* What 'routing' borrows from. */
    struct readout readout;
    struct routing routing;
    size_t next; /* Of its writes. */
};

static void
release(void *data)
{
    struct turn *turn = data;
    struct tracker *tracker = turn->tracker;
    tracker->in_turn = false;
    if (tracker->stale) {
        tracker->stale = false;
        tracker_wake(tracker);
    }
    routing_clear(&turn->routing);
    readout_clear(&turn->readout);
    rollout_release(turn->rollout);
    free(turn);
}

static void
end_clean_up(struct turn *turn)
{
    rollout_release(STEAL(turn->tracker->former));
    tracker_wake(turn->tracker);
    write_finish(turn->write, WRITE_DONE);
}

/* Ends a turn that could not do its work.  The queue tries again. */
static void
fail(struct turn *turn, const char *cause, int64_t retry_after)
{
    struct tracker *tracker = turn->tracker;
    log_debug("Rollout %s: %s", tracker->key, cause);
    outlook_note_failure(&tracker->outlook, cause);
    if (tracker->role == ROLE_CLEANER && ++tracker->clean_up_tries >= CLEAN_UP_TRIES) {
        log_warn("gave up cleaning up after Rollout %s: %s", tracker->key, cause);
        end_clean_up(turn);
    } else {
        write_retry_after(turn->write, retry_after);
    }
}

/* A refusal is this Rollout's problem, not the agent's: our rights may differ by namespace. */
static void
refuse(struct turn *turn, int status, const char *cause)
{
    struct tracker *tracker = turn->tracker;
    if (tracker->role == ROLE_CLEANER || !tracker->rollout) {
        fail(turn, cause, 0);
        return;
    }
    problems_clear(&tracker->refusal);
    problems_add(&tracker->refusal, rollout_ref(turn->rollout),
                 status == 403 ? "Forbidden" : "WriteRefused", "%s", cause);
    outlook_from_plan(tracker, &turn->routing, (struct verdict){VERDICT_WRITE, NEVER});
    write_finish(turn->write, WRITE_REFUSED);
}

static void
succeed(struct turn *turn)
{
    struct tracker *tracker = turn->tracker;
    tracker->conflicts = 0;
    if (tracker->role == ROLE_CLEANER) {
        end_clean_up(turn);
        return;
    }
    problems_clear(&tracker->refusal);
    guard_wrote(&tracker->guard, clock_now());
    tracker_wake(tracker);
    write_finish(turn->write, WRITE_DONE);
}

static const struct routing_write *
current(const struct turn *turn)
{
    return &turn->routing.writes[turn->next];
}

static void
on_reread(void *aux, const struct kube_reply *reply)
{
    struct turn *turn = aux;
    if (!reply->error) {
        sources_learn(turn->tracker->sources, current(turn)->target, reply->body);
    }
    if (reply->error || ++turn->tracker->conflicts > QUICK_CONFLICTS) {
        fail(turn, str_or(reply->error, "others keep writing"), reply->retry_after);
    } else {
        write_finish(turn->write, WRITE_MORE);
    }
}

static void
announce(const struct turn *turn)
{
    const struct routing_write *write = current(turn);
    enum role role = turn->tracker->role;
    AUTO_FREE char *changes = strlist_join(&write->changes, "; ");
    const char *how = role == ROLE_RESCUER ? " (without a lease)" : "";
    log_info("Rollout %s: wrote %s%s: %s", turn->tracker->key, write->target->key, how, changes);
    events_normal(turn->tracker->job->agent->events, rollout_ref(turn->rollout),
                  role == ROLE_CLEANER ? "RoutingCleanedUp" : "RoutingUpdated", "%s%s: %s",
                  write->target->key, how, changes);
}

/* A later write of the same object builds on this one, and so on its version. */
static void
pass_version_on(struct turn *turn, json_object *written)
{
    for (size_t i = turn->next + 1; i < turn->routing.n_writes; i++) {
        const struct routing_write *later = &turn->routing.writes[i];
        if (later->target == current(turn)->target) {
            js_set_nonempty(js_object(later->object, "metadata"), "resourceVersion",
                            js_string(written, "metadata.resourceVersion"));
        }
    }
}

static void write_next(struct turn *);

static void
on_written(void *aux, const struct kube_reply *reply)
{
    struct turn *turn = aux;
    const struct target *target = current(turn)->target;
    if (!reply->error) {
        write_accepted(turn->write);
        announce(turn);
        sources_learn(turn->tracker->sources, target, reply->body);
        pass_version_on(turn, reply->body);
        turn->next++;
        write_next(turn);
        return;
    }

    AUTO_FREE char *cause = xasprintf("cannot write %s: %s", target->key, reply->error);
    if (reply->status == 409) {
        kube_get(turn->kube, &turn->write->calls, target_kind(target), target->ns, target->name,
                 on_reread, turn);
    } else if (reply->status == 400 || reply->status == 403 || reply->status == 413 ||
               reply->status == 422 || reply->status == 500) {
        /* An admission webhook that fails gives 500, for this object alone. */
        refuse(turn, reply->status, cause);
    } else {
        fail(turn, cause, reply->retry_after);
    }
}

static void
stand_down(struct turn *turn)
{
    tracker_wake(turn->tracker);
    write_finish(turn->write, WRITE_DONE);
}

/* True if the watch has brought a Rollout that this turn's plan has not seen.  A plan may be left
 * after any of its writes: the next one starts from what they made. */
static bool
is_overtaken(const struct turn *turn)
{
    const struct tracker *tracker = turn->tracker;
    return tracker->role != ROLE_CLEANER && tracker->rollout &&
           version_is_later(tracker->rollout->meta.version, turn->rollout->meta.version);
}

static void
write_next(struct turn *turn)
{
    if (turn->next == turn->routing.n_writes) {
        succeed(turn);
    } else if (!write_allowed(turn->write)) {
        stand_down(turn);
    } else if (is_overtaken(turn)) {
        write_finish(turn->write, WRITE_MORE);
    } else {
        const struct routing_write *write = current(turn);
        struct kube_request request = {
            .method = "PUT",
            .kind = target_kind(write->target),
            .ns = write->target->ns,
            .name = write->target->name,
            .body = write->object,
        };
        kube_send(turn->kube, &turn->write->calls, &request, on_written, turn);
    }
}

/* Ends a turn that has found nothing to write. */
static void
rest(struct turn *turn)
{
    struct tracker *tracker = turn->tracker;
    if (!tracker->has_pod && tracker->outlook.settled && !tracker->stale) {
        tracker->retired = true;
        timer_within(&tracker->review_timer, 0);
    }
    tracker->conflicts = 0;
    write_finish(turn->write, WRITE_DONE);
}

static void
judge(struct turn *turn)
{
    if (tracker_judge(turn->tracker, turn->rollout, &turn->routing)) {
        write_next(turn);
    } else {
        rest(turn);
    }
}

static void
fail_to_rescue(struct turn *turn)
{
    const struct readout *readout = &turn->readout;
    int status = readout->error_status;
    struct readiness readiness = {status == 403   ? SOURCES_FORBIDDEN
                                  : status == 404 ? SOURCES_NO_ISTIO
                                                  : SOURCES_UNREADABLE,
                                  readout->failed, readout->error};
    outlook_from_readiness(turn->tracker, readiness);
    write_finish(turn->write, readiness.state == SOURCES_UNREADABLE ? WRITE_FAILED : WRITE_REFUSED);
}

static void
on_readout(void *aux)
{
    struct turn *turn = aux;
    struct tracker *tracker = turn->tracker;
    const struct readout *readout = &turn->readout;
    struct routing_inputs inputs = readout_inputs(readout);
    if (tracker_due_role(tracker) != tracker->role) {
        stand_down(turn);
    } else if (readout->error && tracker->role == ROLE_RESCUER) {
        fail_to_rescue(turn);
    } else if (readout->error) {
        fail(turn, readout->error, 0);
    } else if (tracker->role == ROLE_CLEANER) {
        turn->routing = routing_clean_up(&inputs);
        write_next(turn);
    } else {
        turn->routing = routing_plan(&inputs);
        judge(turn);
    }
}

/* The reply and the watch race; if both have spoken, the versions tell which is the later. */
static void
adopt_reply(struct turn *turn, const struct kube_reply *reply)
{
    struct tracker *tracker = turn->tracker;
    struct rollout *fresh = reply->absent ? NULL : rollout_parse(reply->body);
    if (tracker->n_events == turn->n_events ||
        (fresh && tracker->rollout &&
         version_is_later(fresh->meta.version, tracker->rollout->meta.version))) {
        tracker_adopt(tracker, fresh);
    }
    rollout_release(fresh);
}

static void
on_rollout(void *aux, const struct kube_reply *reply)
{
    struct turn *turn = aux;
    struct tracker *tracker = turn->tracker;
    if (reply->error && !reply->absent) {
        AUTO_FREE char *cause = xasprintf("cannot read the Rollout: %s", reply->error);
        fail(turn, cause, reply->retry_after);
        return;
    }
    adopt_reply(turn, reply);
    if (!tracker_may_write(tracker)) {
        stand_down(turn);
        return;
    }

    turn->rollout =
        rollout_retain(tracker->role == ROLE_CLEANER ? tracker->former : tracker->rollout);
    if (tracker->role != ROLE_LEADER) {
        readout_start(&turn->readout, turn->kube, turn->rollout, on_readout, turn);
    } else if (tracker_plan(tracker, &turn->routing)) {
        judge(turn);
    } else {
        rest(turn);
    }
}

void
rollouts_run_turn(struct write *write)
{
    const struct rollouts *job = write->aux;
    struct tracker *tracker = dict_get(&job->trackers, write->key);
    struct turn *turn = xmalloc(sizeof *turn);
    *turn = (struct turn){
        .write = write,
        .tracker = tracker,
        .kube = job->agent->kube,
        .n_events = tracker->n_events,
    };
    write->data = turn;
    write->release = release;
    tracker->in_turn = true;
    kube_get(turn->kube, &write->calls, &kube_rollouts, tracker->ns, tracker->name, on_rollout,
             turn);
}
