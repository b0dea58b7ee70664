/* What the parts of the follower read: the services job's side, and the catalog's. */
#pragma once

#include "agent/job/job.h"
#include "consul/catalog/gate.h"

/* The services job gives this.  Nothing of its own is ever changed from here. */
struct catalog_source {
    /* As it would plan a pod of this namespace, or with NULL of none.  Valid until the loop runs
     * again. */
    struct sync_world (*world)(void *aux, const char *ns);
    struct certainty (*certainty)(void *aux);
    void (*list_again)(void *aux); /* The Consul agent may differ from the world. */
    void *aux;
};

struct catalog_sides {
    const struct job_context *context;
    struct catalog_source source;
    struct node_watch *watch;
};

/* Fills in both sides, and returns false unless both are known. */
bool catalog_sides_compare(const struct catalog_sides *, struct comparison *);

/* What the gate of this pod should say now. */
struct gate_decision catalog_sides_gate(const struct catalog_sides *, const struct pod *);

/* True if the agent has all that the pod is to have, by caches that are current. */
bool catalog_sides_settled(const struct catalog_sides *, const struct pod *);
