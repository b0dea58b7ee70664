/* The work on one Rollout: read it afresh, plan, and make the writes in order. */
#pragma once

#include "agent/node/rollouts/tracker.h"

void rollout_reconcile_start(const struct job_context *, struct tracker *, struct work_item *);
