/* From a rule's weights to a splitter's percentages, which Consul wants to add up exactly. */
#pragma once

#include "consul/routes/census.h"
#include "k8s/gateway/view.h"

#define WEIGHT_POINTS 10000 /* Hundredths of a percent. */
#define WEIGHT_MAX_SHARES (RULE_MAX_BACKENDS * CENSUS_MAX_TARGETS)

/* A Consul service, or with a 'subset' only some of its instances.  It borrows both. */
struct destination {
    const char *service;
    const char *subset;
};

struct share {
    struct destination to;
    int64_t weight;
    int points;
};

struct shares {
    struct share items[WEIGHT_MAX_SHARES];
    size_t count;
};

/* Adds to the destination's share.  A weight of 0 makes none.  There must be room. */
void weights_add(struct shares *, struct destination, int64_t weight);

/* Deals out WEIGHT_POINTS by largest remainder, and at least one to every share. */
void weights_apportion(struct shares *);
