/* One Rollout that has a pod on this node.  Any event leads to a review, which takes up the role
 * that is due, plans from the caches, and asks the queue for work only if something is to be
 * written.  So a change costs one GET and one PUT, and no change costs nothing.
 *
 * Nothing is planned from a cache that is not current.  A leader with such a cache reads the
 * objects directly now and then, as a node does in an emergency. */
#pragma once

#include "agent/job/candidate.h"
#include "agent/node/rollouts/kinds.h"
#include "agent/node/rollouts/watches.h"
#include "agent/runtime/queue.h"
#include "k8s/argo/status.h"

/* What the trackers of a job share. */
struct tracker_context {
    const struct job_context *job;
    struct worker *worker; /* Its keys are the Rollouts'. */
    struct rng rng;
    struct watch_budgets watch_budgets;
    struct mesh_entries *entries;

    void (*changed)(void *aux);                   /* A tracker's state has changed. */
    void (*finished)(void *aux, const char *key); /* It is of no more use: destroy it. */
    void *aux;
};

struct tracker *tracker_create(struct tracker_context *, const char *ns, const char *name);
void tracker_destroy(struct tracker *);
void tracker_wake(struct tracker *);

/* Valid until the loop runs again. */
struct tracker_state {
    const char *ns, *name;
    const struct rollout *rollout; /* The newest seen; NULL if absent or unknown. */
    enum rollout_role role;
    const struct candidate *candidate; /* NULL unless it stands for the lease. */
    const struct rollout_status *status;
    struct hold hold; /* Why nothing is written, be it a problem, a failure or a wait. */
    bool has_pod, synced, argo_missing;
};

struct tracker_state tracker_state(const struct tracker *);

/* The row in /v1/rollouts, or NULL if the Rollout is not indexed. */
json_object *tracker_to_json(const struct tracker *);

/* Asks the lease, and so the clock, afresh. */
bool tracker_may_write(const struct tracker *);

/* The rest is for the work on its key, which lies between these two. */
void tracker_begin_work(struct tracker *);
void tracker_end_work(struct tracker *);

/* Takes in the Rollout as read since the work began; NULL if it is gone.  Returns the view to plan
 * for, or NULL if this node may not write. */
const struct rollout *tracker_take_rollout(struct tracker *, const struct rollout *);

/* Takes in an object from a reply, so that the next plan need not wait for the watch. */
void tracker_take_object(struct tracker *, const struct target *, json_object *);

/* True if the caches will not do, so that the objects have to be fetched. */
bool tracker_must_fetch(struct tracker *);

/* Otherwise plans from the caches.  Returns false if there is nothing to plan from yet. */
bool tracker_plan(struct tracker *, struct routing *);

/* Plans from fetched objects.  Both ways also set Consul's part going, which needs no work here. */
struct routing tracker_plan_from(struct tracker *, const struct routing_inputs *);

/* Consults the guard, and updates the status.  True if the writes may go out. */
bool tracker_judge(struct tracker *, const struct rollout *, const struct routing *);

/* Call when the Rollout has been read, but its other objects cannot be. */
void tracker_fetch_failed(struct tracker *);

/* How the work has ended. */
void tracker_wrote(struct tracker *);
void tracker_found_nothing_to_write(struct tracker *);

/* Counts a lost write.  True while another try may follow at once. */
bool tracker_lost_write(struct tracker *);

/* Counts a failure.  False if the work is given up, as only a clean-up ever is. */
bool tracker_failed(struct tracker *);

/* The queue's record of the key's last error may have changed. */
void tracker_error_changed(struct tracker *);
