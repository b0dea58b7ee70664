/* Kubernetes Events: a Warning for each new problem on the board, and Normal ones on request.
 * They are best effort, rate-limited, and never written in a dry run. */
#pragma once

#include "agent/daemon/agent.h"
#include "k8s/report/problem.h"

struct events *events_create(struct agent *);
void events_destroy(struct events *);

/* Call when a dry run may have ended: the problems that still stand then get their Events. */
void events_resume(struct events *);

void events_normal(struct events *, struct object_ref, const char *reason, const char *format, ...)
    PRINTF_LIKE(4, 5);
