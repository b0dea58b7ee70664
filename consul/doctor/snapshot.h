/* What one look at Kubernetes and Consul has shown, and what it could not see. */
#pragma once

#include "consul/doctor/catalog-copy.h"
#include "consul/registration/options.h"
#include "k8s/fleet/fleet.h"
#include "k8s/objects/node-cache.h"

enum snapshot_kind {
    SNAPSHOT_NAMESPACES,
    SNAPSHOT_PODS,
    SNAPSHOT_SERVICES,
    SNAPSHOT_SLICES,
    SNAPSHOT_ROUTES,
    SNAPSHOT_ROLLOUTS,
    SNAPSHOT_INTENTS,
    SNAPSHOT_NAMES,
    N_SNAPSHOT_KINDS
};

struct snapshot_spec {
    const struct strlist *namespaces; /* Those that are asked about; empty for all. */
    const char *service;              /* If set, only this Service of the one namespace. */

    /* The settings of a node's agent.  'member' is NULL for no node in particular. */
    const struct sync_options *(*options_of)(void *aux, const struct fleet_member *member);
    void *aux;
};

/* Whoever reads the servers fills this in; the rest of this folder only looks. */
struct snapshot {
    struct snapshot_spec spec;
    int64_t wall;

    struct fleet *fleet;
    struct node_cache *cache; /* Of all nodes. */
    bool complete[N_SNAPSHOT_KINDS];
    bool settings_guessed; /* Neither a report nor the user has told the agents' settings. */

    struct catalog_copy *catalog; /* NULL if the catalog could not be read. */
    bool acls;                    /* So the catalog leaves out what our token may not read. */
    bool no_leader;
    int64_t token_expires; /* Of the token in the agents' settings; or 0. */

    struct strlist skipped; /* A sentence for each thing that is not known, and why. */

    /* By key. */
    struct dict objects[N_SNAPSHOT_KINDS]; /* JSON, for the kinds that the cache does not take. */
    struct dict services;                  /* Those in the cache. */
    struct dict unreadable;                /* By kind, a space, and the key. */
    struct dict containers_ready;          /* A gated pod's: since when, as an int64_t. */
    struct dict slice_counts;              /* A Service's struct slice_count. */
    struct dict *kube_nodes;               /* By its name in Consul, a node's own. */
    bool nodes_told;                       /* Some report gives its node's name in Consul. */
};

/* The endpoints in a Service's EndpointSlices that are no pods. */
struct slice_count {
    size_t all, ready;
};

/* The spec's pointers must outlive the result. */
struct snapshot *snapshot_create(const struct snapshot_spec *, int64_t wall);
void snapshot_destroy(struct snapshot *);

/* Without 'whole', the object is past the size limits, and has only its name. */
void snapshot_add(struct snapshot *, enum snapshot_kind, json_object *, bool whole);

/* Call once the catalog has been read: works out which of its nodes are this cluster's, and adds
 * them to 'kube_nodes'.  That may have those of an earlier look, and must outlive the snapshot; the
 * caller frees its values. */
void snapshot_settle(struct snapshot *, struct dict *kube_nodes);

bool snapshot_covers(const struct snapshot *, const char *ns);
bool snapshot_covers_pod(const struct snapshot *, const struct pod *);

/* Pods and Services are both known, so what should be registered can be worked out. */
bool snapshot_can_plan(const struct snapshot *);

/* True if this pod, or with a 'service' that Service's endpoints, may be other than they seem. */
bool snapshot_is_unknown(const struct snapshot *, const char *ns, const char *pod,
                         const char *service);

/* 'node' may be NULL. */
const struct sync_options *snapshot_options(const struct snapshot *, const char *node);

/* The Kubernetes node that an instance is on, or NULL if that is not known. */
const char *snapshot_node_of(const struct snapshot *, const struct catalog_entry *);

/* False if the instance may well be another cluster's, in the same datacenter. */
bool snapshot_is_local(const struct snapshot *, const struct catalog_entry *);

/* True if the catalog would not show us this node's instances. */
bool snapshot_hides_node(const struct snapshot *, const char *node);
