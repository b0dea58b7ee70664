/* Where in Consul the pods of one namespace's Services are: under which names, and how to tell them
 * from the other pods there.
 *
 * A census lasts from plan to plan.  It works an answer out when first asked, and keeps it until a
 * pod or a Service changes. */
#pragma once

#include "consul/routes/backend-pod.h"

/* It borrows two caches: the namespace's struct backend_pod, and all struct service. */
struct census *census_create(const char *ns, const struct dict *pods, const struct dict *services);
void census_destroy(struct census *);

/* Call whenever one of the namespace's views is replaced, before the old one is freed; 'matters'
 * unless all that routes read is the same. */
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
    bool port_not_served; /* The port leads to none that the pods have in the mesh. */

    /* The selector has changed, and selects no ready pod, while the one before still does.  The
     * answer is for that one. */
    bool selector_pending;

    const char *excess; /* If set, the limit for which this answer is an old one, or empty. */
};

/* 'port' is one of the Service's, or NULL.  The result lasts until the next change or round. */
const struct census_answer *census_ask(struct census *, const struct service *,
                                       const struct service_port *port);
