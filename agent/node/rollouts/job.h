/* The rollouts job: routing, in Istio or Consul, for the Argo Rollouts that have a pod on this
 * node.
 *
 *   job.c        which Rollouts this node tracks, and the job's health
 *   reconcile.c  one item of work: read the Rollout afresh, plan, write in order
 *   explain.c    "meshlet explain rollout"
 *   tracker.c    one Rollout: its watch, its lease, this node's role, and what was last concluded
 *   mesh.c       its config entries in Consul
 *   answer.c     the status of its TrafficIntent
 *   watches.c    a leader's caches of the other objects
 *   fetch.c      the same objects, read once
 *
 * Each calls only those below it. */
#pragma once

#include "agent/node/rollouts/options.h"

extern const struct job_class rollouts_job;
