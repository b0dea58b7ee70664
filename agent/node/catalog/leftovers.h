/* Removes instances of ours that only the catalog still has.
 *
 * The Consul agent removes those itself, unless the servers refuse it: after a restart it no longer
 * knows the token that made them.  So it gets a moment's start, and we remove nothing until a live
 * read of the pod bears our cache out. */
#pragma once

#include "agent/node/catalog/sides.h"

/* 'sides' must outlive the result. */
struct leftovers *leftovers_create(const struct catalog_sides *);
void leftovers_destroy(struct leftovers *);

/* The instance has been a leftover for a while.  Harmless to repeat. */
void leftovers_remove(struct leftovers *, const char *id);

/* It is not one any more. */
void leftovers_forget(struct leftovers *, const char *id);
