/* consul-k8s's own controller, as seen through the Leases of its leader election. */
#pragma once

#include "k8s/objects/view.h"
#include "k8s/util/dict.h"
#include "k8s/util/scalar.h"

/* How long a Lease still counts after it has run out: time for another replica to take over. */
#define CONSUL_K8S_LEASE_GRACE SECONDS(10)

struct consul_k8s_lease {
    struct meta meta;
    int64_t renewed;  /* In ms since 1970; 0 if it was never held. */
    int64_t duration; /* Capped, so that one which nobody renews cannot count for long. */
};

extern const struct view_class consul_k8s_lease_view;

/* When it stops counting, grace included; 0 if it was never held.  A renewal that lies ahead counts
 * from when we first saw it, which is noted in 'sightings' by the Lease's key; free() the values.
 */
int64_t consul_k8s_lease_lapses(const struct consul_k8s_lease *, struct dict *sightings,
                                int64_t wall);

/* Of these views, the first by key that has not lapsed, or NULL.  The choice does not depend on
 * which was renewed last, so the status stays still. */
const struct consul_k8s_lease *consul_k8s_lease_find(const struct dict *leases,
                                                     struct dict *sightings, int64_t wall);
