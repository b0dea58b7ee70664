/* From a rule's weights to a splitter's percentages, which Consul wants to add up exactly. */
#pragma once

#include "k8s/gateway/view.h"

#define WEIGHT_POINTS 10000 /* Hundredths of a percent. */

struct share {
    const char *service; /* Borrowed. */
    int64_t weight;
    int points;
};

struct shares {
    struct share items[RULE_MAX_BACKENDS];
    size_t count;
};

/* Adds to the service's share.  A weight of 0 makes none.  There must be room. */
void weights_add(struct shares *, const char *service, int64_t weight);

/* Deals out WEIGHT_POINTS by largest remainder, and at least one to every share. */
void weights_apportion(struct shares *);
