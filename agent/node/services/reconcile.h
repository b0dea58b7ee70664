/* Works through the pods: plans one, makes the call that comes next, and plans it again. */
#pragma once

#include "agent/node/services/resync.h"
#include "consul/sync/world.h"

#define SERVICES_JOB "services"

enum reconcile_mode {
    RECONCILE_NOTHING, /* What Consul holds is not known. */
    RECONCILE_REFRESH, /* Something else is not: only keep the checks from running out. */
    RECONCILE_ALL,
};

/* 'planned' runs after each plan for a pod, and 'changed' when it may have become idle, or
 * its error has changed. */
struct reconciler *reconciler_create(const struct job_context *, struct instance_table *,
                                     struct resync *, void (*planned)(void *aux, const char *key),
                                     void (*changed)(void *aux), void *aux);
void reconciler_destroy(struct reconciler *);

/* A change has every pod planned again. */
void reconciler_set_mode(struct reconciler *, enum reconcile_mode, bool yielding);

void reconciler_submit(struct reconciler *, const char *key);

/* Each has every pod planned again.  After a list, one whose call has failed keeps its backoff. */
void reconciler_submit_all(struct reconciler *);
void reconciler_take_list(struct reconciler *, bool differs);

struct local_event;
void reconciler_take_event(struct reconciler *, const struct local_event *);

bool reconciler_is_idle(const struct reconciler *);

/* True if every pod has been tried, although some are being tried again or wait for a read. */
bool reconciler_has_tried_all(const struct reconciler *);

/* Why the oldest of the pods that are being retried is, or NULL. */
const char *reconciler_error(const struct reconciler *);

/* The planner's inputs for a pod of the namespace 'ns', or with NULL for none in particular.  They
 * are valid until the loop runs again. */
struct sync_world reconciler_world(struct reconciler *, const char *ns);
