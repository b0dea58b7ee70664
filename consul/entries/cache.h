/* What we know of Consul's config entries: from lists, from reads of one, and from our writes. */
#pragma once

#include "consul/entries/entry.h"
#include "k8s/util/dict.h"

/* 'cluster' is the UID that marks entries as ours. */
struct mirror *mirror_create(const char *cluster);
void mirror_destroy(struct mirror *);

const char *mirror_cluster(const struct mirror *);

/* Each takes a NULL mirror, which is empty. */
const struct config_entry *mirror_get(const struct mirror *, const char *key);
const struct config_entry *mirror_find(const struct mirror *, enum entry_kind, const char *name);

/* The entries of one kind, by key. */
const struct dict *mirror_entries(const struct mirror *, enum entry_kind);

/* True if an entry lists this among its 'needs', or its 'uses'. */
bool mirror_is_needed(const struct mirror *, const char *key);
bool mirror_is_used(const struct mirror *, const char *use);

/* Records what a call about one entry has just shown.  Keeps a reference; NULL means absent. */
void mirror_set(struct mirror *, enum entry_kind, const char *key, struct config_entry *);

/* A list may be older than a mirror_set() made while it was on its way.  So take a stamp before
 * asking for it, and whatever was set since is left alone. */
uint64_t mirror_stamp(const struct mirror *);

enum mirror_listing {
    MIRROR_LISTED,
    MIRROR_OVERTAKEN, /* Taken, but it disagrees with something set since: list again. */
    MIRROR_MALFORMED, /* Nothing was taken. */
};

/* Takes the text of /v1/config/<kind>.  Parses only the entries that differ from the last list. */
enum mirror_listing mirror_take_list(struct mirror *, enum entry_kind, uint64_t stamp,
                                     const char *text, size_t length);

/* Consul has refused to write the entry with this digest, or with 0 to delete it.  A NULL message
 * withdraws that, as does any change to the entry.  A refusal of other content does not count. */
void mirror_set_refusal(struct mirror *, const char *key, uint64_t digest, const char *message);
const char *mirror_refusal(const struct mirror *, const char *key, uint64_t digest);

/* Forgets refusals of entries that neither exist nor are in 'wanted'. */
void mirror_prune_refusals(struct mirror *, const struct dict *wanted);

/* False while a mirror_set() on this kind is newer than the last list. */
bool mirror_is_confirmed(const struct mirror *, enum entry_kind);

/* Counters of changes.  Those to our own entries cannot alter a plan; the others can. */
struct mirror_changes {
    uint64_t ours, foreign, refusals;
};

struct mirror_changes mirror_changes(const struct mirror *);
