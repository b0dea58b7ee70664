/* Edits to a VirtualService. */
#pragma once

#include "istio/edit.h"

#define ALLOW_ROLLOUTS_ANNOTATION "meshlet.io/allow-rollouts-from"

/* A copy of the object for the edits below.  It shares the http routes that they never change,
 * which in a large one are nearly all of it. */
json_object *virtual_service_copy(const struct edit *);

/* Brings the weights and the managed routes in line with the decision. */
void virtual_service_apply(const struct edit *);

/* As that, but takes off the canary all the traffic that stable can carry, and adds none. */
void virtual_service_drain(const struct edit *);

/* Removes the managed routes, as far as we may. */
void virtual_service_clean_up(const struct edit *);

/* Takes the canary's weight in each selected route into account.  It files no problem. */
void virtual_service_read(const struct edit *, struct split *);
