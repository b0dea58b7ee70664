/* What we know of Consul's config entries: from lists, from reads of one, and from our writes. */
#pragma once

#include "consul/entries/entry.h"
#include "k8s/util/dict.h"

/* It copies the owner, whose entries count as ours. */
struct entry_cache *entry_cache_create(const struct entry_owner *);
void entry_cache_destroy(struct entry_cache *);

const struct entry_owner *entry_cache_owner(const struct entry_cache *);

/* Each takes a NULL cache, which is empty. */
const struct config_entry *entry_cache_get(const struct entry_cache *, const char *key);
const struct config_entry *entry_cache_find(const struct entry_cache *, enum entry_kind,
                                            const char *name);

/* The protocol that someone else's entry gives a service, or NULL if that is left to us. */
const char *entry_cache_protocol(const struct entry_cache *, const char *service);

/* True if a terminating gateway stands for the service in the mesh. */
bool entry_cache_is_terminated(const struct entry_cache *, const char *service);

/* The entries of one kind, by key. */
const struct dict *entry_cache_entries(const struct entry_cache *, enum entry_kind);

/* True if an entry lists this among its 'needs', or its 'uses'. */
bool entry_cache_is_needed(const struct entry_cache *, const char *key);
bool entry_cache_is_used(const struct entry_cache *, const char *use);

/* Records what a call about one entry has just shown.  Keeps a reference; NULL means absent. */
void entry_cache_set(struct entry_cache *, enum entry_kind, const char *key, struct config_entry *);

/* A list may be older than an entry_cache_set() made while it was on its way.  So take a stamp
 * before asking for it, and whatever was set since is left alone. */
uint64_t entry_cache_stamp(const struct entry_cache *);

enum entry_cache_listing {
    ENTRY_CACHE_LISTED,
    ENTRY_CACHE_OVERTAKEN, /* Taken, but it disagrees with something set since: list again. */
    ENTRY_CACHE_MALFORMED, /* Nothing was taken. */
};

/* Takes the text of /v1/config/<kind>.  Parses only the entries that differ from the last list. */
enum entry_cache_listing entry_cache_take_list(struct entry_cache *, enum entry_kind,
                                               uint64_t stamp, const char *text, size_t length);

/* Consul has refused to write the entry with this digest, or with 0 to delete it.  A NULL message
 * withdraws that, as does any change to the entry.  A refusal of other content does not count. */
void entry_cache_set_refusal(struct entry_cache *, const char *key, uint64_t digest,
                             const char *message);
const char *entry_cache_refusal(const struct entry_cache *, const char *key, uint64_t digest);

/* Forgets refusals of entries that neither exist nor are in 'wanted'. */
void entry_cache_prune_refusals(struct entry_cache *, const struct dict *wanted);

/* False while an entry_cache_set() on this kind is newer than the last list. */
bool entry_cache_is_confirmed(const struct entry_cache *, enum entry_kind);

/* Counters of changes.  Those to our own entries cannot alter a plan; the others can. */
struct entry_cache_changes {
    uint64_t ours, foreign, refusals;
    uint64_t subsets; /* The last entry that named some subset has let go of it. */
};

struct entry_cache_changes entry_cache_changes(const struct entry_cache *);
