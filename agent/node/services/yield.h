/* Whether consul-k8s's own controller is alive, as its leader-election Lease shows.  While it is,
 * mesh sync registers nothing. */
#pragma once

#include "agent/job/job.h"

enum yield_state {
    YIELD_UNKNOWN, /* The Leases have not been listed yet. */
    YIELD_NO,
    YIELD_YES,
    YIELD_BLIND, /* Leases cannot be read: yield, and be unhealthy. */
};

/* 'changed' runs from the loop when the state or its reason changes. */
struct yield *yield_create(const struct job_context *, void (*changed)(void *aux), void *aux);
void yield_destroy(struct yield *);

enum yield_state yield_state(const struct yield *);

/* For YIELD_YES and YIELD_BLIND, a sentence for the status. */
const char *yield_reason(const struct yield *);
