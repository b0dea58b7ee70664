/* "meshlet explain rollout".  It reads the objects directly, so any node can explain any Rollout.
 */
#pragma once

#include "agent/job/job.h"
#include "k8s/util/dict.h"

/* 'trackers' is the job's, by key, and must outlive 'calls'. */
void rollout_explain(const struct job_context *, const struct dict *trackers, const char *ns,
                     const char *name, struct calls *, explain_done_fn *, void *aux);
