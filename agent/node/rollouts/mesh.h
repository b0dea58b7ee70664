/* One Rollout's config entries in Consul.
 *
 * All of a node's Rollouts share one watch of the entries.  What clients would get (the discovery
 * chain, and which revisions have a passing instance) is read once for each change, and again while
 * something is awaited, so a Rollout holds no connection to Consul of its own. */
#pragma once

#include "agent/job/job.h"
#include "k8s/argo/status.h"

/* What they share.  It watches only while there is a rollout_mesh. */
struct mesh_entries *mesh_entries_create(const struct job_context *);
void mesh_entries_destroy(struct mesh_entries *);

struct rollout_mesh_spec {
    const char *key;              /* The Rollout's. */
    bool (*may_write)(void *aux); /* Asked before each write. */
    void (*changed)(void *aux);   /* Time to plan again.  It may not destroy this. */
    void *aux;
};

struct rollout_mesh *rollout_mesh_create(struct mesh_entries *, const struct rollout_mesh_spec *);
void rollout_mesh_destroy(struct rollout_mesh *);

/* Plans, and starts the writes that the role allows.  With NULL inputs, or a Rollout that names no
 * Consul service, that is to remove its entries. */
struct rollout_status rollout_mesh_plan(struct rollout_mesh *, const struct routing_inputs *,
                                        enum rollout_role);

/* Writes nothing more until the next plan.  Takes NULL. */
void rollout_mesh_pause(struct rollout_mesh *);

/* Why this node cannot do the work, or NULL; valid until the loop runs.  Takes NULL. */
const char *rollout_mesh_trouble(const struct rollout_mesh *);

/* True unless the Rollout is known to have no entry.  Takes NULL, which has none. */
bool rollout_mesh_has_traces(const struct rollout_mesh *);
