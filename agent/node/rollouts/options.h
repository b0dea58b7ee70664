/* The settings as the rollouts job reads them.  The options borrow from the settings. */
#pragma once

#include "agent/job/job.h"
#include "k8s/argo/index.h"

struct rollout_options rollouts_options(const struct settings *);

/* The same, but a dry run only observes. */
struct rollout_options rollouts_options_in_force(const struct settings *);

bool rollouts_are_on(const struct job_context *);

/* That, and the namespace is in scope. */
bool rollouts_are_on_in(const struct job_context *, const char *ns);
