/* "meshlet explain rollout".  It reads the objects directly, so any node can explain any Rollout.
 */
#pragma once

#include "agent/job/job.h"
#include "k8s/argo/budget.h"

/* The job's budget, and its trackers by key, must outlive 'calls'. */
void rollout_explain(const struct job_context *, struct shared_budget *reads,
                     const struct dict *trackers, const char *ns, const char *name, struct calls *,
                     explain_done_fn *, void *aux);
