/* Bounds on what routes make the leader compute and hold, charged before the work is done.
 * docs/routes.md lists the limits.
 *
 * Every account is a sum, so routes that fit together fit in any order.  That is how those in
 * force, which are charged first, can never be displaced.
 *
 * Each function that can refuse returns NULL, or which limit would be passed, for the caller to
 * free. */
#pragma once

#include "consul/routes/render.h"
#include "k8s/gateway/attach.h"

/* It borrows the namespaces' names that it is given. */
struct route_budget *budget_create(void);
void budget_destroy(struct route_budget *);

/* Work, which is spent whether or not the route then fits. */
enum effort {
    EFFORT_PARENTS,
    EFFORT_PARTS,    /* Matches and backends. */
    EFFORT_PAIRS,    /* Of a listener and a hostname, to be compared. */
    EFFORT_LANDINGS, /* Those pairs that agree. */
    N_EFFORTS
};

/* A namespace has a second account for the 'earlier' versions of its routes. */
char *budget_spend(struct route_budget *, const char *ns, bool earlier, enum effort, size_t amount);

/* The entries that one route adds to one parent. */
struct charge {
    const char *parent; /* Any name that is its alone. */
    const char *parent_ns, *route_ns;
    const struct landings *landings;
    struct render_size size;
    size_t extra_ports; /* How many the Gateway has. */
};

/* Changes nothing if it refuses.  What is 'in_force' is exempt from the limits on guests, and from
 * that on all namespaces. */
char *budget_add(struct route_budget *, const struct charge *, bool in_force);

/* Takes back a charge that was added. */
void budget_remove(struct route_budget *, const struct charge *);

/* The bytes that are charged in all. */
size_t budget_total(const struct route_budget *);
