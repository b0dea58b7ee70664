/* The Services of which a pod is an endpoint, by the EndpointSlice controller's rules.  Slices
 * cannot be watched by node, so each node works out its own. */
#pragma once

#include "k8s/objects/node-cache.h"

struct endpoint {
    const struct service *service;
    bool ready; /* As a slice would say: publishNotReadyAddresses makes it true. */
    int *ports; /* For each of the Service's ports, the pod's; 0 if it has none. */
};

/* Sorted by Service name.  Valid until the cluster changes. */
struct endpoints {
    struct endpoint *items;
    size_t count;
};

#define AUTO_ENDPOINTS __attribute__((cleanup(endpoints_clear)))

struct endpoints endpoints_of(const struct node_cache *, const struct pod *);
const struct endpoint *endpoints_find(const struct endpoints *, const char *service);
void endpoints_clear(struct endpoints *);
