/* The components that "meshlet status" lists: one for each server and each job. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

#include "k8s/util/mem.h"

enum component_state {
    COMPONENT_STARTING, /* Shown as "waiting" once the component has been anything else. */
    COMPONENT_OK,
    COMPONENT_FAILING, /* The only state that makes the agent unhealthy. */
    COMPONENT_OFF,     /* By a setting. */
    COMPONENT_IDLE,    /* Nothing to do, or its CRDs are missing. */
    COMPONENT_STANDBY, /* Another node holds the lease. */
    COMPONENT_YIELDING,
};

struct health *health_create(void);
void health_destroy(struct health *);
bool health_is_good(const struct health *);

/* [{"name", "state", "detail", "last_success", "last_error", "last_error_time"}] */
json_object *health_to_json(const struct health *);

/* Adds a component, which lives as long as 'health'.  Returns NULL if 'health' is NULL, as in
 * one-shot commands; the functions below then do nothing. */
struct component *health_add(struct health *, const char *name);

/* Sets the state and the sentence beside it.  COMPONENT_OK records a success and COMPONENT_FAILING
 * an error.  A change is logged once, so callers neither log nor avoid repeating themselves. */
void component_set(struct component *, enum component_state, const char *format, ...)
    PRINTF_LIKE(3, 4);
