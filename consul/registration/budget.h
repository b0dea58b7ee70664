/* Bounds on what one pod and its Services can make us compute, each checked before the work.
 * docs/limits.md lists them. */
#pragma once

#include "consul/registration/registration.h"

#define BUDGET_POD_INSTANCES 100

/* True if the pod's endpoints may be worked out.  Else files a problem, unless that is NULL. */
bool budget_allows_endpoints(const struct node_cache *, const struct pod *, struct problems *);

/* Adds to 'failed' the chosen Services whose registrations may not be built, and files why. */
void budget_check_registrations(const struct registration_input *, const enum service_choice *,
                                struct problems *, struct strlist *failed);

/* The entries of a list with commas, counted only as far as one more than 'most'. */
size_t budget_count(const char *list, size_t most);

/* What a definition counts for. */
size_t budget_size_of(const struct definition *);
