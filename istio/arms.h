/* The record of the experiment arms that we have added to an object.
 *
 * Argo drops an arm from the Rollout's status when the experiment ends, and its destination would
 * then look like somebody else's.  So those that we add are listed in an annotation of the object
 * that we add them to. */
#pragma once

#include "istio/edit.h"

#define ARMS_ANNOTATION "meshlet.io/experiment-arms"

/* All by Service name. */
struct arms {
    struct strlist live, dead;
    struct strlist added; /* The live ones that we put into this object. */
};

#define AUTO_ARMS __attribute__((cleanup(arms_clear)))

struct arms arms_of(const struct edit *);

/* Brings the annotation up to date with 'added', which it sorts. */
void arms_record(const struct edit *, struct arms *);
void arms_clear(struct arms *);
