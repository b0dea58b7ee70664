/* The watches that every node keeps: its own pods, the Services of their namespaces, hand-made
 * EndpointSlices, and Namespaces. */
#pragma once

#include "agent/kube/informer.h"
#include "agent/runtime/hook.h"
#include "k8s/objects/node-cache.h"

/* With a NULL 'node' it watches only Namespaces, and knows of no pod. */
struct local_watches *local_create(struct ev_loop *, struct kube *, const char *node);
void local_destroy(struct local_watches *);

const struct node_cache *local_cache(const struct local_watches *);

/* Pods, slices and Namespaces have each been listed; or just one of these kinds. */
bool local_listed(const struct local_watches *);
bool local_has_listed(const struct local_watches *, const struct kube_kind *);

/* That, and the Services of every namespace with a local pod too. */
bool local_synced(const struct local_watches *);

/* The state of them all together. */
struct cache_state local_state(const struct local_watches *);

/* Each of those lists has either arrived or failed at least once. */
bool local_settled(const struct local_watches *);

bool local_services_listed(const struct local_watches *, const char *ns);

/* True if the object is past the size limits.  With a NULL 'name', if any in the namespace is. */
bool local_unreadable(const struct local_watches *, const struct kube_kind *, const char *ns,
                      const char *name);

/* The resourceVersion of an object as cached, or NULL. */
const char *local_version(const struct local_watches *, const struct kube_kind *, const char *ns,
                          const char *name);

struct local_event {
    enum {
        LOCAL_POD,
        LOCAL_SERVICE,
        LOCAL_SLICE,
        LOCAL_NAMESPACE,
        LOCAL_STATE, /* One of the answers above may have changed. */
    } type;

    const void *old, *now; /* Views of that type; either may be NULL. */
    bool watched;          /* It came from a watch, not from a list that may be stale. */
    const char *ns;        /* For LOCAL_STATE: whose Services; NULL for the other lists. */
};

/* Run with a struct local_event, after the cluster has taken the change in. */
struct hooks *local_hooks(struct local_watches *);
