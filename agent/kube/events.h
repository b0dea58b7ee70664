/* Kubernetes Events: a Warning for each new problem in the set, and Normal ones on request.
 * They are best effort, rate-limited, and never written in a dry run. */
#pragma once

#include "agent/kube/client.h"
#include "agent/runtime/problem-set.h"
#include "k8s/report/problem.h"

/* The settings are read as they change, and must outlive the result. */
struct events *events_create(struct ev_loop *, struct kube *, struct problem_set *,
                             const struct settings *);
void events_destroy(struct events *);

/* Call when a dry run may have ended: the problems that still stand then get their Events. */
void events_resume(struct events *);

/* A Warning that is no standing problem of this agent's.  Like those, it is written once, however
 * many nodes ask for it. */
void events_warning(struct events *, struct object_ref, enum reason, const char *message);

void events_normal(struct events *, struct object_ref, const char *reason, const char *format, ...)
    PRINTF_LIKE(4, 5);
