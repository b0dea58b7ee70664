/* The work on one Rollout: read it afresh, plan, and make the writes in order. */
#pragma once

#include "agent/node/rollouts/tracker.h"

/* Direct reads draw on the budget. */
void rollout_reconcile_start(const struct job_context *, struct shared_budget *, struct tracker *,
                             struct work_item *);
