/* Pods against the catalog: instances that are missing, wrong or orphaned, and shut gates. */
#pragma once

#include "consul/doctor/snapshot.h"
#include "consul/doctor/symptom.h"

/* What the pods say of other things.  Each is a set of keys; all zeroes is empty. */
struct pod_tally {
    struct dict busy_nodes; /* With a pod that should be registered. */
    struct dict selecting;  /* Services that have a pod, whether or not it runs yet. */
    struct dict registered; /* Services with a pod that is in the catalog, or may be. */
};

void pod_tally_clear(struct pod_tally *);

void examine_pods(const struct snapshot *, struct symptoms *, struct pod_tally *,
                  struct strlist *skipped);
