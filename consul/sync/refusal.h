/* The writes to one instance that Consul has turned down.  The planner goes round them, so that a
 * refused registration does not hold up the pod's health.  NULL is the empty list. */
#pragma once

#include <stdint.h>

#include "k8s/util/outcome.h"

/* They can be combined. */
enum write_kind {
    WRITE_DEFINITION = 1,
    WRITE_REMOVAL = 2,
    WRITE_HEALTH = 4,
    WRITE_ANY = 7,
};

struct refusals;

/* Counts a failed write.  'what' is its hash.  Returns false while it may be a passing fault. */
bool refusals_note(struct refusals **, enum write_kind, uint64_t what, enum outcome,
                   const char *description, const char *error, int64_t now);

/* Forgets all but these kinds. */
void refusals_keep(struct refusals **, unsigned kinds);

/* Lets each be tried again at once. */
void refusals_hasten(struct refusals *);

/* When the write may next be tried; 0 for at once, as a different one may. */
int64_t refusals_retry_at(const struct refusals *, enum write_kind, uint64_t what);

/* Why one of these kinds was refused, or NULL. */
const char *refusals_message(const struct refusals *, unsigned kinds);

/* Consul's words for one that our token has no right to, or NULL.  It raises '*since' to when
 * that was first denied. */
const char *refusals_denial(const struct refusals *, int64_t *since);

/* True if Consul has refused it time and again, and not for lack of a right. */
bool refusals_are_hopeless(const struct refusals *, enum write_kind);
