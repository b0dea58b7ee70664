#include <stdlib.h>

#include "agent/kube/events.h"
#include "agent/node/rollouts/fetch.h"
#include "agent/node/rollouts/kinds.h"
#include "agent/node/rollouts/state.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "istio/backend.h"
#include "k8s/util/text.h"

#define QUICK_CONFLICTS 3 /* After so many in a row, the next try waits. */
#define CLEAN_UP_TRIES 5

struct rollout_reconcile {
    struct work_item *item;
    struct tracker *tracker;
    struct kube *kube;
    unsigned long n_events; /* The tracker's, when the Rollout was asked for. */

    struct rollout *rollout; /* What 'routing' borrows from. */
    struct rollout_fetch fetch;
    struct routing routing;
    size_t next; /* Of its writes. */
};

static void
release(void *data)
{
    struct rollout_reconcile *reconcile = data;
    struct tracker *tracker = reconcile->tracker;
    tracker->reconciling = false;
    if (tracker->stale) {
        tracker->stale = false;
        tracker_wake(tracker);
    }
    routing_clear(&reconcile->routing);
    rollout_fetch_clear(&reconcile->fetch);
    rollout_release(reconcile->rollout);
    free(reconcile);
}

static void
end_clean_up(struct rollout_reconcile *reconcile)
{
    rollout_release(STEAL(reconcile->tracker->former));
    tracker_wake(reconcile->tracker);
    work_finish(reconcile->item, WORK_DONE);
}

/* Ends a turn that could not do its work.  The queue tries again. */
static void
fail(struct rollout_reconcile *reconcile, const char *cause, int64_t retry_after)
{
    struct tracker *tracker = reconcile->tracker;
    log_debug("Rollout %s: %s", tracker->key, cause);
    rollout_status_note_failure(&tracker->status, cause);
    if (tracker->role == ROLE_CLEANER && ++tracker->clean_up_tries >= CLEAN_UP_TRIES) {
        log_warn("gave up cleaning up after Rollout %s: %s", tracker->key, cause);
        end_clean_up(reconcile);
    } else {
        work_retry_after(reconcile->item, retry_after);
    }
}

/* A refusal is this Rollout's problem, not the agent's: our rights may differ by namespace. */
static void
refuse(struct rollout_reconcile *reconcile, int status, const char *cause)
{
    struct tracker *tracker = reconcile->tracker;
    if (tracker->role == ROLE_CLEANER || !tracker->rollout) {
        fail(reconcile, cause, 0);
        return;
    }
    problems_clear(&tracker->refusal);
    problems_add(&tracker->refusal, rollout_ref(reconcile->rollout),
                 status == 403 ? "Forbidden" : "WriteRefused", "%s", cause);
    rollout_status_from_plan(tracker, &reconcile->routing, (struct verdict){VERDICT_WRITE, NEVER});
    work_finish(reconcile->item, WORK_REFUSED);
}

static void
succeed(struct rollout_reconcile *reconcile)
{
    struct tracker *tracker = reconcile->tracker;
    tracker->conflicts = 0;
    if (tracker->role == ROLE_CLEANER) {
        end_clean_up(reconcile);
        return;
    }
    problems_clear(&tracker->refusal);
    guard_wrote(&tracker->guard, clock_now());
    tracker_wake(tracker);
    work_finish(reconcile->item, WORK_DONE);
}

static const struct routing_write *
current(const struct rollout_reconcile *reconcile)
{
    return &reconcile->routing.writes[reconcile->next];
}

static void
on_reread(void *aux, const struct kube_reply *reply)
{
    struct rollout_reconcile *reconcile = aux;
    if (!reply->error) {
        rollout_watches_learn(reconcile->tracker->watches, current(reconcile)->target, reply->body);
    }
    if (reply->error || ++reconcile->tracker->conflicts > QUICK_CONFLICTS) {
        fail(reconcile, str_or(reply->error, "others keep writing"), reply->retry_after);
    } else {
        work_finish(reconcile->item, WORK_MORE);
    }
}

static void
announce(const struct rollout_reconcile *reconcile)
{
    const struct routing_write *write = current(reconcile);
    enum role role = reconcile->tracker->role;
    AUTO_FREE char *changes = strlist_join(&write->changes, "; ");
    const char *how = role == ROLE_EMERGENCY ? " (without a lease)" : "";
    log_info("Rollout %s: wrote %s%s: %s", reconcile->tracker->key, write->target->key, how,
             changes);
    events_normal(reconcile->tracker->job->context->events, rollout_ref(reconcile->rollout),
                  role == ROLE_CLEANER ? "RoutingCleanedUp" : "RoutingUpdated", "%s%s: %s",
                  write->target->key, how, changes);
}

/* A later write of the same object builds on this one, and so on its version. */
static void
pass_version_on(struct rollout_reconcile *reconcile, json_object *written)
{
    for (size_t i = reconcile->next + 1; i < reconcile->routing.n_writes; i++) {
        const struct routing_write *later = &reconcile->routing.writes[i];
        if (later->target == current(reconcile)->target) {
            js_set_nonempty(js_object(later->object, "metadata"), "resourceVersion",
                            js_string(written, "metadata.resourceVersion"));
        }
    }
}

static void write_next(struct rollout_reconcile *);

static void
on_written(void *aux, const struct kube_reply *reply)
{
    struct rollout_reconcile *reconcile = aux;
    const struct target *target = current(reconcile)->target;
    if (!reply->error) {
        work_accepted(reconcile->item);
        announce(reconcile);
        rollout_watches_learn(reconcile->tracker->watches, target, reply->body);
        pass_version_on(reconcile, reply->body);
        reconcile->next++;
        write_next(reconcile);
        return;
    }

    AUTO_FREE char *cause = xasprintf("cannot write %s: %s", target->key, reply->error);
    if (reply->status == 409) {
        kube_get(reconcile->kube, &reconcile->item->calls, target_kind(target), target->ns,
                 target->name, on_reread, reconcile);
    } else if (reply->status == 400 || reply->status == 403 || reply->status == 413 ||
               reply->status == 422 || reply->status == 500) {
        /* An admission webhook that fails gives 500, for this object alone. */
        refuse(reconcile, reply->status, cause);
    } else {
        fail(reconcile, cause, reply->retry_after);
    }
}

static void
stand_down(struct rollout_reconcile *reconcile)
{
    tracker_wake(reconcile->tracker);
    work_finish(reconcile->item, WORK_DONE);
}

/* True if the watch has brought a Rollout that this turn's plan has not seen.  A plan may be left
 * after any of its writes: the next one starts from what they made. */
static bool
is_overtaken(const struct rollout_reconcile *reconcile)
{
    const struct tracker *tracker = reconcile->tracker;
    return tracker->role != ROLE_CLEANER && tracker->rollout &&
           version_is_later(tracker->rollout->meta.version, reconcile->rollout->meta.version);
}

static void
write_next(struct rollout_reconcile *reconcile)
{
    if (reconcile->next == reconcile->routing.n_writes) {
        succeed(reconcile);
    } else if (!work_allowed(reconcile->item)) {
        stand_down(reconcile);
    } else if (is_overtaken(reconcile)) {
        work_finish(reconcile->item, WORK_MORE);
    } else {
        const struct routing_write *write = current(reconcile);
        struct kube_request request = {
            .method = "PUT",
            .kind = target_kind(write->target),
            .ns = write->target->ns,
            .name = write->target->name,
            .body = write->object,
        };
        kube_send(reconcile->kube, &reconcile->item->calls, &request, on_written, reconcile);
    }
}

/* Ends a turn that has found nothing to write. */
static void
rest(struct rollout_reconcile *reconcile)
{
    struct tracker *tracker = reconcile->tracker;
    if (!tracker->has_pod && tracker->status.settled && !tracker->stale) {
        tracker->retired = true;
        timer_within(&tracker->review_timer, 0);
    }
    tracker->conflicts = 0;
    work_finish(reconcile->item, WORK_DONE);
}

static void
judge(struct rollout_reconcile *reconcile)
{
    if (tracker_judge(reconcile->tracker, reconcile->rollout, &reconcile->routing)) {
        write_next(reconcile);
    } else {
        rest(reconcile);
    }
}

static void
fail_in_emergency(struct rollout_reconcile *reconcile)
{
    const struct rollout_fetch *fetch = &reconcile->fetch;
    int status = fetch->error_status;
    struct readiness readiness = {status == 403   ? WATCHES_FORBIDDEN
                                  : status == 404 ? WATCHES_NO_ISTIO
                                                  : WATCHES_UNREADABLE,
                                  fetch->failed, fetch->error};
    rollout_status_from_readiness(reconcile->tracker, readiness);
    work_finish(reconcile->item,
                readiness.state == WATCHES_UNREADABLE ? WORK_FAILED : WORK_REFUSED);
}

static void
on_fetched(void *aux)
{
    struct rollout_reconcile *reconcile = aux;
    struct tracker *tracker = reconcile->tracker;
    const struct rollout_fetch *fetch = &reconcile->fetch;
    struct routing_inputs inputs = rollout_fetch_inputs(fetch);
    if (tracker_due_role(tracker) != tracker->role) {
        stand_down(reconcile);
    } else if (fetch->error && tracker->role == ROLE_EMERGENCY) {
        fail_in_emergency(reconcile);
    } else if (fetch->error) {
        fail(reconcile, fetch->error, 0);
    } else if (tracker->role == ROLE_CLEANER) {
        reconcile->routing = routing_clean_up(&istio_backend, &inputs);
        write_next(reconcile);
    } else {
        reconcile->routing = routing_plan(&istio_backend, &inputs);
        judge(reconcile);
    }
}

/* The reply and the watch race; if both have spoken, the versions tell which is the later. */
static void
adopt_reply(struct rollout_reconcile *reconcile, const struct kube_reply *reply)
{
    struct tracker *tracker = reconcile->tracker;
    struct rollout *fresh = reply->absent ? NULL : rollout_parse(reply->body);
    if (tracker->n_events == reconcile->n_events ||
        (fresh && tracker->rollout &&
         version_is_later(fresh->meta.version, tracker->rollout->meta.version))) {
        tracker_adopt(tracker, fresh);
    }
    rollout_release(fresh);
}

static void
on_rollout(void *aux, const struct kube_reply *reply)
{
    struct rollout_reconcile *reconcile = aux;
    struct tracker *tracker = reconcile->tracker;
    if (reply->error && !reply->absent) {
        AUTO_FREE char *cause = xasprintf("cannot read the Rollout: %s", reply->error);
        fail(reconcile, cause, reply->retry_after);
        return;
    }
    adopt_reply(reconcile, reply);
    if (!tracker_may_write(tracker)) {
        stand_down(reconcile);
        return;
    }

    reconcile->rollout =
        rollout_retain(tracker->role == ROLE_CLEANER ? tracker->former : tracker->rollout);
    if (tracker->role != ROLE_LEADER) {
        rollout_fetch_start(&reconcile->fetch, reconcile->kube, reconcile->rollout, on_fetched,
                            reconcile);
    } else if (tracker_plan(tracker, &reconcile->routing)) {
        judge(reconcile);
    } else {
        rest(reconcile);
    }
}

void
rollouts_reconcile(struct work_item *item)
{
    const struct rollouts *job = item->aux;
    struct tracker *tracker = dict_get(&job->trackers, item->key);
    struct rollout_reconcile *reconcile = xmalloc(sizeof *reconcile);
    *reconcile = (struct rollout_reconcile){
        .item = item,
        .tracker = tracker,
        .kube = job->context->kube,
        .n_events = tracker->n_events,
    };
    item->data = reconcile;
    item->release = release;
    tracker->reconciling = true;
    kube_get(reconcile->kube, &item->calls, &kube_rollouts, tracker->ns, tracker->name, on_rollout,
             reconcile);
}
