/* Ready pods that one of Consul's own checks keeps out of its answers, as when a NetworkPolicy
 * keeps the agent from a pod's port.  Both sides then agree, and still no client finds the pod. */
#pragma once

#include "agent/job/job.h"
#include "consul/catalog/difference.h"

struct unfound *unfound_create(const struct job_context *);
void unfound_destroy(struct unfound *);

/* Files a problem for each that has lasted.  Returns when to call again at the latest, or NEVER. */
int64_t unfound_review(struct unfound *, const struct comparison *, int64_t now);

/* As of that review: how many instances there are, and the name of a check on the node that has
 * long hidden them all, or NULL. */
size_t unfound_count(const struct unfound *);
const char *unfound_node_check(const struct unfound *);
