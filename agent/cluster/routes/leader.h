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
#include "agent/daemon/agent.h"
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

const struct kube_kind *term_kind(enum watched);

struct term_watch {
    struct term *term;
    struct informer *informer;
    struct dict changed; /* The keys whose spec is newer than the plan. */
};

/* A blocking query on one kind of config entry. */
struct feed {
    struct term *term;
    enum entry_kind kind;
    struct calls calls;
    struct timer timer;
    struct backoff backoff;
    uint64_t index, stamp;
    bool listed;
    char *error;
    int64_t failing_since;
};

struct term {
    struct agent *agent;
    struct lease *lease;
    void (*changed)(void *aux); /* Its state, as the functions below tell it, may have. */
    void *aux;

    struct term_watch watches[N_WATCHED];
    struct mirror *mirror; /* NULL until the cluster's UID is known. */
    struct feed feeds[N_ENTRY_KINDS];
    struct dict catalog; /* struct catalog_name, for the names that the plan consults. */
    struct rng rng;

    struct route_plan *plan; /* NULL until everything has listed. */
    bool stale;              /* Its inputs have changed. */
    struct mirror_changes compiled_at;
    struct timer review, resync;
    int64_t rested_at; /* No review before this. */

    /* Each writer has a record of what it was last given to do: see review.c. */
    struct writer *lookups, *parents, *orphans, *statuses;
    struct dict looked_up, offered_parents, offered_orphans, offered_statuses[N_STATUS_KINDS];
    unsigned round;

    struct dict failures; /* Why a turn that will be retried has failed, by its key. */
};

struct term *term_create(struct agent *, struct lease *, void (*changed)(void *aux), void *aux);
void term_destroy(struct term *);

/* Consul has changed or restarted: trust nothing that it has said. */
void term_relist(struct term *);

/* True once every watch has listed, so that what is not there is absent. */
bool term_is_informed(const struct term *);
bool term_is_synced(const struct term *);

/* Why it cannot do its work, or NULL. */
const char *term_error(const struct term *);

/* Only when it is informed. */
struct route_inputs term_inputs(const struct term *);

/* A writer's 'allowed'. */
bool term_may_write(void *term, const char *key);

/* As write_finish() and write_retry_after(), but they also record the cause of a failure, or with
 * NULL that there is none. */
void term_finish(struct write *, enum write_outcome, const char *failure);
void term_retry_after(struct write *, int64_t delay, const char *failure);

/* consul_send(), in the Consul namespace that the services are in unless the request names one. */
void term_send(struct term *, struct calls *, struct consul_request, consul_done_fn *, void *aux);

void feeds_init(struct term *);
void feeds_clear(struct term *);

/* Lists every kind afresh; or none, if this Consul cannot take routes. */
void feeds_restart(struct term *);

/* Lists those kinds afresh in which a list has not yet borne out our last write. */
void feeds_confirm(struct term *);
bool feeds_are_listed(const struct term *);

/* How long one has been failing, in ms; 0 if none is. */
int64_t feeds_outage(const struct term *);

struct writer *catalog_create_writer(struct term *);

/* Looks up the names that the plan has newly consulted, or 'all' of them, and forgets the rest. */
void catalog_refresh(struct term *, bool all);
void catalog_clear(struct term *);

void review_init(struct term *);
void review_clear(struct term *);

/* Asks for a review within 'delay' ms; with 'stale', for a new plan first. */
void review_within(struct term *, int64_t delay, bool stale);

/* Compiles now if Consul has shown something that the plan did not know. */
void review_catch_up(struct term *);

/* The delay for a review that only tidies up after a write. */
#define REVIEW_LATER 20

/* Makes the next review offer the key again. */
void review_forget(struct dict *offered, const char *key);

struct writer *entries_create_parent_writer(struct term *);
struct writer *entries_create_orphan_writer(struct term *);

/* order_may_delete(), unless the entry may belong to an object that we cannot read. */
bool entries_may_delete(const struct term *, const struct config_entry *);

struct writer *statuses_create_writer(struct term *);

/* The key of an object's status in that writer, and of its problems on the board.  The caller frees
 * it. */
char *statuses_key(enum status_kind, const char *object_key);

/* Drops the turn and the problems of an object that we have nothing more to say about. */
void statuses_withdraw(struct term *, enum status_kind, const char *object_key);

json_object *show_routes(struct term *);
void show_counts(const struct term *, json_object *counts);

/* Takes an informed term. */
json_object *show_explanation(struct term *, const char *ns, const char *name);

/* For the other nodes: explains a route by the status that the lease's holder has given it. */
void show_from_status(json_object *explanation, json_object *route);
