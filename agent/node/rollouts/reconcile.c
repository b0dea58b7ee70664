#include "agent/node/rollouts/reconcile.h"

#include <stdlib.h>

#include "agent/kube/events.h"
#include "agent/node/rollouts/fetch.h"
#include "agent/node/rollouts/kinds.h"
#include "agent/runtime/log.h"
#include "istio/backend.h"
#include "k8s/util/text.h"

struct rollout_reconcile {
    const struct job_context *job;
    struct shared_budget *reads;
    struct work_item *item;
    struct tracker *tracker;
    enum rollout_role role; /* A change of role cancels the work. */

    struct rollout *rollout; /* What 'routing' borrows from. */
    struct rollout_fetch *fetch;
    struct routing routing;
    size_t next; /* Of its writes. */
};

static void
release(void *data)
{
    struct rollout_reconcile *reconcile = data;
    tracker_end_work(reconcile->tracker);
    routing_clear(&reconcile->routing);
    rollout_fetch_destroy(reconcile->fetch);
    rollout_release(reconcile->rollout);
    free(reconcile);
}

static void
fail(struct rollout_reconcile *reconcile, enum outcome outcome, int64_t retry_after,
     const char *cause)
{
    struct work_item *item = reconcile->item;
    if (tracker_failed(reconcile->tracker)) {
        log_debug("Rollout %s: %s", item->key, cause);
        work_fail(item, outcome, retry_after, "%s", cause);
    } else {
        log_warn("gave up cleaning up after Rollout %s: %s", item->key, cause);
        work_finish(item, WORK_DONE);
    }
}

static void
fail_request(struct rollout_reconcile *reconcile, const char *verb, const char *object,
             const struct kube_reply *reply)
{
    AUTO_FREE char *cause = xasprintf("cannot %s %s: %s", verb, object, reply->error);
    fail(reconcile, reply->outcome, reply->retry_after, cause);
}

static void
stand_down(struct rollout_reconcile *reconcile)
{
    tracker_wake(reconcile->tracker);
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
    const struct target *target = current(reconcile)->target;
    if (reply->error) {
        fail_request(reconcile, "read", target->key, reply);
        return;
    }
    tracker_take_object(reconcile->tracker, target, reply->body);
    if (tracker_lost_write(reconcile->tracker)) {
        work_finish(reconcile->item, WORK_MORE);
    } else {
        fail(reconcile, OUTCOME_CONFLICT, 0, "others keep writing");
    }
}

static void
announce(const struct rollout_reconcile *reconcile)
{
    const struct routing_write *write = current(reconcile);
    AUTO_FREE char *changes = strlist_join(&write->changes, "; ");
    const char *how = reconcile->role == ROLE_EMERGENCY ? " (without a lease)" : "";
    log_info("Rollout %s: wrote %s%s: %s", reconcile->item->key, write->target->key, how, changes);
    events_normal(reconcile->job->events, rollout_ref(reconcile->rollout),
                  reconcile->role == ROLE_CLEANER ? "RoutingCleanedUp" : "RoutingUpdated",
                  "%s%s: %s", write->target->key, how, changes);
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
    if (reply->outcome == OUTCOME_OK) {
        work_accepted(reconcile->item);
        announce(reconcile);
        tracker_take_object(reconcile->tracker, target, reply->body);
        pass_version_on(reconcile, reply->body);
        reconcile->next++;
        write_next(reconcile);
    } else if (reply->outcome == OUTCOME_CONFLICT) {
        kube_get(reconcile->job->kube, &reconcile->item->calls, target_kind(target), target->ns,
                 target->name, on_reread, reconcile);
    } else {
        fail_request(reconcile, "write", target->key, reply);
    }
}

/* True if the watch has brought a Rollout that this plan has not seen.  A plan may be left after
 * any of its writes: the next one starts from what they made. */
static bool
is_overtaken(const struct rollout_reconcile *reconcile)
{
    const struct rollout *newest = tracker_state(reconcile->tracker).rollout;
    return reconcile->role != ROLE_CLEANER && newest &&
           version_is_later(newest->meta.version, reconcile->rollout->meta.version);
}

static void
write_next(struct rollout_reconcile *reconcile)
{
    if (reconcile->next == reconcile->routing.n_writes) {
        tracker_wrote(reconcile->tracker);
        work_finish(reconcile->item, WORK_DONE);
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
        kube_send(reconcile->job->kube, &reconcile->item->calls, &request, on_written, reconcile);
    }
}

static void
write_if_due(struct rollout_reconcile *reconcile, bool planned)
{
    if (planned && tracker_judge(reconcile->tracker, reconcile->rollout, &reconcile->routing)) {
        write_next(reconcile);
    } else {
        tracker_found_nothing_to_write(reconcile->tracker);
        work_finish(reconcile->item, WORK_DONE);
    }
}

static void
on_fetched(void *aux, const struct routing_inputs *inputs, const struct fetch_failure *failure)
{
    struct rollout_reconcile *reconcile = aux;
    if (!tracker_may_write(reconcile->tracker)) {
        stand_down(reconcile);
    } else if (failure) {
        tracker_fetch_failed(reconcile->tracker);
        fail(reconcile, failure->outcome, failure->retry_after, failure->message);
    } else if (reconcile->role == ROLE_CLEANER) {
        reconcile->routing = routing_clean_up(&istio_backend, inputs);
        write_next(reconcile);
    } else {
        reconcile->routing = tracker_plan_from(reconcile->tracker, inputs);
        write_if_due(reconcile, true);
    }
}

static void
on_rollout(void *aux, const struct kube_reply *reply)
{
    struct rollout_reconcile *reconcile = aux;
    if (reply->error && reply->outcome != OUTCOME_ABSENT) {
        fail_request(reconcile, "read", "the Rollout", reply);
        return;
    }
    struct rollout *fresh = reply->error ? NULL : rollout_parse(reply->body);
    reconcile->rollout = rollout_retain(tracker_take_rollout(reconcile->tracker, fresh));
    rollout_release(fresh);

    if (!reconcile->rollout) {
        stand_down(reconcile);
    } else if (tracker_must_fetch(reconcile->tracker)) {
        reconcile->fetch = rollout_fetch_create(reconcile->job->kube, reconcile->reads,
                                                reconcile->rollout, on_fetched, reconcile);
    } else {
        write_if_due(reconcile, tracker_plan(reconcile->tracker, &reconcile->routing));
    }
}

void
rollout_reconcile_start(const struct job_context *job, struct shared_budget *reads,
                        struct tracker *tracker, struct work_item *item)
{
    struct tracker_state state = tracker_state(tracker);
    struct rollout_reconcile *reconcile = xmalloc(sizeof *reconcile);
    *reconcile = (struct rollout_reconcile){
        .job = job, .reads = reads, .item = item, .tracker = tracker, .role = state.role};
    item->data = reconcile;
    item->release = release;
    tracker_begin_work(tracker);
    kube_get(job->kube, &item->calls, &kube_rollouts, state.ns, state.name, on_rollout, reconcile);
}
