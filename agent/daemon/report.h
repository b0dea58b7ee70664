/* What the agent says of itself. */
#pragma once

#include "agent/daemon/agent.h"
#include "k8s/util/text.h"

/* Returns /v1/status, which the caller owns. */
json_object *report_status(struct agent *);

/* Appends /metrics. */
void report_metrics(struct agent *, struct text *);
