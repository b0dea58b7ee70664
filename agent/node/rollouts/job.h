/* The rollouts job: Istio routing for the Argo Rollouts that have a pod on this node. */
#pragma once

#include "agent/job/job.h"
#include "k8s/argo/index.h"

extern const struct job_class rollouts_job;

/* It borrows from the settings.  A dry run is not taken into account. */
struct settings;
struct rollout_options rollouts_options(const struct settings *);
