/* Where the catalog differs from this node's Consul agent, over the instances that are ours. */
#pragma once

#include "consul/catalog/node-copy.h"
#include "consul/sync/world.h"

struct comparison {
    const struct node_copy *catalog;
    struct sync_world agent;
};

enum difference_kind {
    DIFFERENCE_NONE,
    DIFFERENCE_MISSING,    /* Only the agent has it. */
    DIFFERENCE_ELSEWHERE,  /* The catalog has another pod, name, address or port under its ID. */
    DIFFERENCE_DEFINITION, /* Its tags, Meta or weights. */
    DIFFERENCE_HEALTH,     /* Our check. */
    DIFFERENCE_LEFTOVER,   /* Only the catalog has it. */
};

struct difference {
    enum difference_kind kind;
    const struct instance *instance; /* The catalog's if it is a leftover; else the agent's. */
};

struct difference difference_of(const struct comparison *, const char *id);

/* Calls 'visit', unless it is NULL, for each difference, and returns their number. */
size_t difference_visit(const struct comparison *, void (*visit)(void *aux, struct difference),
                        void *aux);

/* True if the instance is ours, and by our own check on it, or on a proxy's service, is to get
 * traffic. */
bool difference_should_be_found(const struct comparison *, const struct instance *);

/* "the catalog lacks web-0-web", which the caller frees. */
char *difference_describe(struct difference);
