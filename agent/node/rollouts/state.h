/* The rollouts job's state, private to this folder.
 *
 *   job.c      which Rollouts this node tracks, and the job's health
 *   tracker.c  one Rollout: its watch, its lease, and this node's role for it
 *   outlook.c  what a tracker last concluded: its problems and its row in /v1/rollouts
 *   turn.c     a turn in the write queue: read the Rollout afresh, plan, write in order
 *   explain.c  "meshlet explain rollout"
 *
 * Any event leads to a review of the tracker, which plans from the caches and asks for a turn only
 * if something is to be written.  So a change costs one GET and one PUT, and no change costs
 * nothing. */
#pragma once

#include "agent/node/rollouts/job.h"
#include "agent/node/rollouts/watches.h"
#include "agent/runtime/hook.h"
#include "agent/runtime/queue.h"
#include "agent/runtime/timer.h"
#include "k8s/argo/guard.h"

#define ROLLOUTS_JOB "rollouts"

struct rollouts {
    const struct job_context *context;
    struct component *component;
    struct worker *worker;
    struct dict trackers; /* By the Rollout's key. */
    struct rng rng;

    struct hook on_local, on_leases;
    struct timer health_timer;
    struct timer outage_timer;
    bool cut_off; /* The API server has not answered for a lease's TTL. */
};

enum role {
    ROLE_IDLE, /* The Rollout is unknown, ignored or not routed. */
    ROLE_OBSERVER,
    ROLE_STANDBY,
    ROLE_LEADER,
    ROLE_EMERGENCY, /* Redis is away, so each candidate makes the emergency writes. */
    ROLE_CLEANER,   /* The leader, after the Rollout or its annotation has gone. */
};

struct rollout_status {
    char *reason, *detail; /* 'reason' is empty unless something keeps us from writing. */
    enum decision_rule rule;
    int weight, live_weight; /* -1 if unknown. */
    struct strlist changes;  /* Those that are due. */
    bool settled;            /* Nothing is due, nor will be without a change to the Rollout. */
    bool no_istio;
};

struct tracker {
    struct rollouts *job;
    char *key, *ns, *name;
    bool has_pod;

    struct informer *watch;
    struct rollout *rollout; /* The newest seen, by the watch or by a turn; NULL if absent. */
    unsigned long n_events;  /* From the watch. */
    struct rollout *former;  /* As it last was in the annotation form: what to clean up after. */
    unsigned clean_up_tries;

    enum routing_mode mode;
    enum role role;
    struct lease *lease;
    struct rollout_watches *watches;
    struct guard guard;
    struct problems refusal; /* The API server's, of our last write. */
    struct rollout_status status;

    struct timer review_timer; /* Set while an event waits to be looked at. */
    struct timer alarm;        /* For the guard's deadlines, and the rescuer's next read. */
    bool reconciling;
    bool stale;   /* An event came during the turn. */
    bool retired; /* Its last pod has left, and a turn has found the routing settled. */
    unsigned conflicts;
};

/* job.c */
struct rollout_options rollouts_options_in_force(const struct rollouts *);
bool rollouts_are_on(const struct rollouts *);
bool rollouts_may_lead(const struct rollouts *);
void rollouts_note_change(struct rollouts *);

/* tracker.c */
struct tracker *tracker_create(struct rollouts *, const char *ns, const char *name);
void tracker_destroy(struct tracker *);
void tracker_wake(struct tracker *);
bool tracker_is_synced(const struct tracker *);
bool tracker_may_write(const struct tracker *);

/* Makes this the newest view of the Rollout; NULL if it is gone. */
void tracker_adopt(struct tracker *, const struct rollout *);

/* The role that the present state calls for; a review then takes it up. */
enum role tracker_due_role(const struct tracker *);

/* Plans from the sources.  Returns false, and tells the outlook why, if they are not ready. */
bool tracker_plan(struct tracker *, struct routing *);

/* Consults the guard, and updates the outlook and the alarm.  True if the writes may go out. */
bool tracker_judge(struct tracker *, const struct rollout *, const struct routing *);

/* outlook.c.  Each of the first three replaces the outlook and the problems on the board. */
void rollout_status_from_rollout(struct tracker *);
void rollout_status_from_readiness(struct tracker *, struct readiness);
void rollout_status_from_plan(struct tracker *, const struct routing *, struct verdict);
void rollout_status_note_failure(struct rollout_status *, const char *cause);
void rollout_status_clear(struct rollout_status *);

/* The row in /v1/rollouts, or NULL if the Rollout is not indexed. */
json_object *rollout_status_to_json(const struct tracker *);
const char *role_name(enum role);

/* turn.c */
void rollouts_reconcile(struct work_item *);

/* explain.c */
void rollouts_explain(void *job, const char *ns, const char *name, struct calls *,
                      explain_done_fn *, void *aux);
