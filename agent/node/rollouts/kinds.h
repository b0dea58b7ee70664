/* The kinds that the rollouts job reads and writes. */
#pragma once

#include "agent/kube/client.h"
#include "k8s/argo/router.h"

#define ROLLOUTS_JOB "rollouts"

extern const struct kube_kind kube_rollouts, kube_replica_sets, kube_intents;

const struct kube_kind *target_kind(const struct target *);

/* What routing needs of an object of such a kind.  The caller owns the result. */
json_object *target_trim(const struct kube_kind *, json_object *);

/* True if resourceVersion 'a' is known to be later than 'b', of the same object.  A wrong answer
 * costs no more than a write that is refused with 409. */
bool version_is_later(const char *a, const char *b);
