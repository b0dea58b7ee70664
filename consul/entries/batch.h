/* From the entries that are wanted and those that Consul has, to the next write or delete.
 *
 * Consul checks each write and delete against the entries that it already has.  So a batch is
 * written from the leaves up, and an entry is deleted only once nothing needs it. */
#pragma once

#include "consul/entries/cache.h"
#include "k8s/report/reason.h"

#define FOREIGN_MESSAGE "the config entry %s is someone else's, and meshlet never overwrites one"

/* Entries that belong together, and are written one after the other.  All zeroes is empty. */
struct entry_batch {
    struct config_entry **entries; /* Borrowed; the batch's owner frees the array. */
    size_t count;
    bool waiting; /* They are a guess, to be kept but not written. */
};

void entry_batch_add(struct entry_batch *, struct config_entry *);

/* Puts it in the order of writing, without repeats. */
void entry_batch_sort(struct entry_batch *);

/* Returns the first entry that Consul lacks or has otherwise, or NULL.  It passes over someone
 * else's, refused ones whose key is in 'tried', and whatever needs one of those. */
const struct config_entry *entry_batch_next(const struct entry_batch *, const struct entry_cache *,
                                            const struct dict *tried);

/* Returns the first entry that Consul has accepted but has yet to show in a read, or NULL. */
const struct config_entry *entry_batch_next_unread(const struct entry_batch *,
                                                   const struct entry_cache *);

struct entry_progress {
    bool pending;       /* A write has yet to be decided, tried or read back. */
    uint64_t diff_hash; /* Changes with what is left to do; 0 if nothing is. */
    enum reason reason; /* Why Consul does not have the batch; none if it has or may yet. */
    char *message;      /* The caller frees it. */
};

struct entry_progress entry_batch_progress(const struct entry_batch *, const struct entry_cache *);

/* True if another datacenter's 'copy' of the entries has those of the batch that the cache has. */
bool entry_batch_is_copied(const struct entry_batch *, const struct entry_cache *,
                           const struct entry_cache *copy);

/* True if that copy is far enough along to take this write by itself. */
bool entry_can_follow(const struct config_entry *, const struct entry_cache *,
                      const struct entry_cache *copy);

/* True if this entry, which Consul has, is ours, is not among the 'wanted' keys, and can go now. */
bool entry_is_orphan(const struct config_entry *, const struct dict *wanted,
                     const struct entry_cache *);
