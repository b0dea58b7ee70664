/* Keeps the statuses of HTTPRoutes, Gateways and GatewayClasses, and their problems, true to a
 * plan. */
#pragma once

#include "agent/cluster/routes/watches.h"
#include "agent/job/job.h"

struct status_writer_spec {
    const struct job_context *context;
    const char *job;
    const struct routes_watches *watches;

    /* Asked before each write: starts a survey of the present plan, or returns false if nothing may
     * be written now. */
    bool (*survey)(void *aux, struct survey *);

    /* An answer below may have changed. */
    void (*changed)(void *aux);
    void *aux;
};

struct status_writer *status_writer_create(const struct status_writer_spec *);
void status_writer_destroy(struct status_writer *);

/* Files every object's problems, and queues the statuses that have something new to say. */
void status_writer_reconcile(struct status_writer *, struct survey *);

bool status_writer_is_busy(const struct status_writer *);

/* Why a write that will be retried has failed, or NULL. */
const char *status_writer_error(const struct status_writer *);

/* NULL unless we lack the right to write statuses: then why. */
const char *status_writer_lockout(const struct status_writer *);
