/* Where in Consul the pods of one namespace's Services are: under which names, and how to tell them
 * from the other pods there.
 *
 * A census lasts from plan to plan.  It works an answer out when first asked, and keeps it until a
 * pod or a Service changes. */
#pragma once

#include "consul/routes/backend-pod.h"
#include "consul/routes/stored.h"

/* It borrows the namespace's struct backend_pod, the keys of its pods that cannot be read, as a
 * store has them, and all struct service. */
struct census *census_create(const char *ns, const struct dict *pods, const struct dict *unreadable,
                             const struct dict *services);
void census_destroy(struct census *);

/* Call whenever one of the namespace's views is replaced, before the old one is freed; 'matters'
 * unless all that routes read is the same.  So too when the unreadable pods change. */
void census_note_change(struct census *, bool matters);

/* Forgets the answers that nobody has asked for since the last call. */
void census_end_round(struct census *);

#define CENSUS_MAX_TARGETS 8

/* The selected pods that are registered under one name. */
struct census_target {
    char *name;
    char *filter;  /* Of their proxies' registrations; NULL if the name has no other pods. */
    size_t weight; /* Among the targets: at least 1. */
};

struct census_answer {
    struct census_target *targets; /* None if no selected pod is in the mesh. */
    size_t count;
    bool outside_mesh;    /* It selects pods, and none of them has a sidecar. */
    bool ready_outside;   /* And one of them is ready. */
    bool port_not_served; /* The port leads to none that the pods have in the mesh. */

    bool falls_to_others; /* It selects no pod, and its own name has pods of other Services. */

    bool any_ready; /* Some target has a ready pod. */

    /* Only from census_follow(). */
    bool selector_pending; /* The targets are the stored ones, which have a ready pod. */
    bool pods_unreadable;  /* The targets may have, or lack, pods that cannot be read. */

    const char *excess; /* If set, the limit for which this answer is an old one, or empty. */
};

/* 'port' is one of the Service's, or NULL.  The result lasts until the next change or round. */
const struct census_answer *census_ask(struct census *, const struct service *,
                                       const struct service_port *port);

/* The same, but for a share of traffic, which stays where it is stored unless the Service is known
 * to select a ready pod.  Nor does a subset widen, or lose a pod, because that cannot be read. */
const struct census_answer *census_follow(struct census *, const struct service *,
                                          const struct service_port *port, struct stored *);
