/* A term is all that exists only while this node holds the routes lease.  Private to the job.
 *
 *     term.c       its life, and its watches on Kubernetes
 *     feeds.c      its watches on Consul's config entries
 *     catalog.c    who has instances of a name
 *     review.c     compiles, compares, and queues what differs
 *     entries.c    writes and deletes config entries
 *     statuses.c   writes statuses
 *     show.c       "meshlet routes" and "meshlet explain httproute" */
#pragma once

#include "agent/consul/client.h"
#include "agent/job/job.h"
#include "agent/kube/informer.h"
#include "agent/runtime/queue.h"
#include "agent/runtime/timer.h"
#include "consul/routes/status.h"
#include "k8s/util/backoff.h"

#define ROUTES_JOB "routes"

/* The first three are the enum status_kind. */
enum watched {
    WATCH_CLASSES = STATUS_CLASS,
    WATCH_GATEWAYS = STATUS_GATEWAY,
    WATCH_ROUTES = STATUS_ROUTE,
    WATCH_GRANTS,
    WATCH_POLICIES,
    WATCH_SERVICES,
    WATCH_NAMESPACES,
    N_WATCHED
};

const struct kube_kind *routes_leader_kind(enum watched);

struct routes_watch {
    struct routes_leader *leader;
    struct informer *informer;
    struct dict changed; /* The keys whose spec is newer than the plan. */
};

/* A blocking query on one kind of config entry. */
struct entry_watch {
    struct routes_leader *leader;
    enum entry_kind kind;
    struct calls calls;
    struct timer timer;
    struct backoff backoff;
    uint64_t index, stamp;
    bool listed;
    char *error;
    int64_t failing_since;
};

struct routes_leader {
    const struct job_context *context;
    struct lease *lease;
    void (*changed)(void *aux); /* Its state, as the functions below tell it, may have. */
    void *aux;

    struct routes_watch watches[N_WATCHED];
    struct entry_cache *entry_cache; /* NULL until the cluster's UID is known. */
    struct entry_watch entry_watches[N_ENTRY_KINDS];
    struct dict catalog; /* struct catalog_name, for the names that the plan consults. */
    struct rng rng;

    struct route_plan *plan; /* NULL until everything has listed. */
    bool stale;              /* Its inputs have changed. */
    struct entry_cache_changes compiled_at;
    struct timer reconcile, resync;
    int64_t rested_at; /* No review before this. */

    /* Each writer has a record of what it was last given to do: see review.c. */
    struct worker *lookups, *parents, *orphans, *statuses;
    struct dict looked_up, offered_parents, offered_orphans, offered_statuses[N_STATUS_KINDS];
    unsigned round;

    struct dict failures; /* Why a turn that will be retried has failed, by its key. */
};

struct routes_leader *routes_leader_create(const struct job_context *, struct lease *,
                                           void (*changed)(void *aux), void *aux);
void routes_leader_destroy(struct routes_leader *);

/* Consul has changed or restarted: trust nothing that it has said. */
void routes_leader_relist(struct routes_leader *);

/* True once every watch has listed, so that what is not there is absent. */
bool routes_leader_is_informed(const struct routes_leader *);
bool routes_leader_is_synced(const struct routes_leader *);

/* Why it cannot do its work, or NULL. */
const char *routes_leader_error(const struct routes_leader *);

/* Only when it is informed. */
struct route_inputs routes_leader_inputs(const struct routes_leader *);

/* A writer's 'allowed'. */
bool routes_leader_may_write(void *leader, const char *key);

/* As work_finish() and work_retry_after(), but they also record the cause of a failure, or with
 * NULL that there is none. */
void routes_leader_finish(struct work_item *, enum work_outcome, const char *failure);
void routes_leader_retry_after(struct work_item *, int64_t delay, const char *failure);

/* consul_send(), in the Consul namespace that the services are in unless the request names one. */
void routes_leader_send(struct routes_leader *, struct calls *, struct consul_request,
                        consul_done_fn *, void *aux);

void entry_watches_init(struct routes_leader *);
void entry_watches_clear(struct routes_leader *);

/* Lists every kind afresh; or none, if this Consul cannot take routes. */
void entry_watches_restart(struct routes_leader *);

/* Lists those kinds afresh in which a list has not yet borne out our last write. */
void entry_watches_confirm(struct routes_leader *);
bool entry_watches_are_listed(const struct routes_leader *);

/* How long one has been failing, in ms; 0 if none is. */
int64_t entry_watches_outage(const struct routes_leader *);

struct worker *catalog_create_worker(struct routes_leader *);

/* Looks up the names that the plan has newly consulted, or 'all' of them, and forgets the rest. */
void catalog_refresh(struct routes_leader *, bool all);
void catalog_clear(struct routes_leader *);

void routes_reconcile_init(struct routes_leader *);
void routes_reconcile_clear(struct routes_leader *);

/* Asks for a review within 'delay' ms; with 'stale', for a new plan first. */
void routes_reconcile_within(struct routes_leader *, int64_t delay, bool stale);

/* Compiles now if Consul has shown something that the plan did not know. */
void routes_reconcile_catch_up(struct routes_leader *);

/* The delay for a review that only tidies up after a write. */
#define RECONCILE_LATER 20

/* Makes the next review offer the key again. */
void routes_reconcile_forget(struct dict *offered, const char *key);

struct worker *entries_create_parent_worker(struct routes_leader *);
struct worker *entries_create_orphan_worker(struct routes_leader *);

/* order_may_delete(), unless the entry may belong to an object that we cannot read. */
bool entries_may_delete(const struct routes_leader *, const struct config_entry *);

struct worker *statuses_create_worker(struct routes_leader *);

/* The key of an object's status in that writer, and of its problems on the board.  The caller frees
 * it. */
char *statuses_key(enum status_kind, const char *object_key);

/* Drops the turn and the problems of an object that we have nothing more to say about. */
void statuses_withdraw(struct routes_leader *, enum status_kind, const char *object_key);

json_object *show_routes(struct routes_leader *);
void show_counts(const struct routes_leader *, json_object *counts);

/* Takes an informed term. */
json_object *show_explanation(struct routes_leader *, const char *ns, const char *name);

/* For the other nodes: explains a route by the status that the lease's holder has given it. */
void show_from_status(json_object *explanation, json_object *route);
