/* From a plan and what Consul has, to the next write or delete.
 *
 * Consul checks each write and delete against the entries that it already has.  So a parent's
 * entries are written from the leaves up, and one is deleted only once nothing of ours needs it. */
#pragma once

#include "consul/routes/plan.h"

/* Returns the parent's first entry that Consul lacks or has otherwise, or NULL.  It passes over
 * someone else's, refused ones whose key is in 'tried', and whatever needs one of those. */
const struct config_entry *order_next_write(const struct plan_parent *, const struct entry_cache *,
                                            const struct dict *tried);

struct progress {
    bool pending;       /* A write has not been tried yet, or cannot be decided yet. */
    uint64_t diff_hash; /* Changes with what is left to write; 0 if nothing is. */
    const char *reason; /* Why the parent is not served as planned; NULL if it is or may yet be. */
    char *message;      /* The caller frees it. */
};

struct progress order_progress(const struct plan_parent *, const struct entry_cache *);

/* True if this entry, which Consul has, is ours, is not planned, and can go now. */
bool order_may_delete(const struct route_plan *, const struct entry_cache *,
                      const struct config_entry *);

/* True if an error reply is Consul's judgement of the request, which repeating will not change. */
bool order_is_refusal(int status, const char *error);
