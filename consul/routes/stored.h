/* Where the entries in Consul send each backend's share now.  A hold rests on this and not on what
 * a leader remembers, so that a new leader decides as the last one would have.
 *
 * A subset is called after its Service.  A backend that leads to the whole of another name is noted
 * among the uses of its routers.  One that leads to its own name leaves no mark. */
#pragma once

#include "consul/entries/cache.h"
#include "k8s/objects/view.h"

struct stored_target {
    char *name;
    const char *filter; /* NULL for the whole name. */
    bool may_narrow;    /* The name has no resolver of someone else's. */
};

struct stored_backend {
    struct stored_target *targets;
    size_t count;
    uint64_t hash; /* Of all this, in any order; never 0. */
};

/* The cache may be NULL, and must not change while this lasts. */
struct stored *stored_create(const struct entry_cache *);
void stored_destroy(struct stored *);

/* With 'try_own', a Service without a mark counts as leading to its own name if any entry names
 * that.  The result lasts until the next call. */
const struct stored_backend *stored_find(struct stored *, const struct service *, bool try_own);

/* Notes in a route's uses that the Service leads to the whole of this name, unless it is its own.
 */
void stored_mark(const struct service *, const char *name, struct strlist *uses);
