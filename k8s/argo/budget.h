/* Bounds on what Rollouts make a node hold and compute.  Routing edits whole JSON trees, and its
 * work grows with their size, so most are counted in the bytes that such trees take. */
#pragma once

#include "k8s/json/js.h"
#include "k8s/util/dict.h"

#define BUDGET_ROLLOUT ((size_t) 256 << 10) /* What is kept of one Rollout. */
#define BUDGET_OBJECTS ((size_t) 12 << 20)  /* The objects that one namespace's Rollouts name. */
#define BUDGET_WATCHES ((size_t) 256)       /* How many of Istio's those may be. */
#define BUDGET_LISTS ((size_t) 8)           /* And how many are listed at a time. */
#define BUDGET_GROWTH ((size_t) 3 << 20)    /* The managed routes and arms of one Rollout. */
#define BUDGET_ROUTES ((size_t) 256)        /* The routes that one Rollout steers. */

#define BUDGET_TOO_LARGE                                                                           \
    "its Istio objects take more than the 12 MiB of memory that an agent gives to all the "        \
    "Rollouts of a namespace"
#define BUDGET_USED_UP                                                                             \
    "the Rollouts of its namespace have used up the 12 MiB of memory that an agent gives to "      \
    "their Istio objects"
#define BUDGET_TOO_MANY                                                                            \
    "the Rollouts of its namespace name more than the 256 Istio objects that an agent watches "    \
    "for them"

#define BUDGET_OBJECT_COST ((size_t) 800)

/* About the memory that json-c takes for a value. */
size_t budget_cost(json_object *);

/* Shares a limit out, to each namespace anew.  It is empty once all claims are back at 0. */
struct shared_budget {
    size_t limit;
    struct dict used;
};

/* Changes a claim from '*held' to 'wanted', or if that does not fit to 0, and then returns false.
 * One that is held may grow a quarter past the limit, which leaves room for our own writes. */
bool budget_claim(struct shared_budget *, const char *ns, size_t *held, size_t wanted);

/* True if a new claim would fit. */
bool budget_has_room(const struct shared_budget *, const char *ns, size_t wanted);
