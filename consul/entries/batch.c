#include "consul/entries/batch.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/text.h"

void
entry_batch_add(struct entry_batch *batch, struct config_entry *entry)
{
    batch->entries = xgrow(batch->entries, batch->count, sizeof(struct config_entry *));
    batch->entries[batch->count++] = entry;
}

static int
compare_entries(const void *left, const void *right)
{
    const struct config_entry *a = *(void *const *) left, *b = *(void *const *) right;
    return a->kind != b->kind ? (int) a->kind - (int) b->kind : strcmp(a->key, b->key);
}

void
entry_batch_sort(struct entry_batch *batch)
{
    size_t kept = 0;
    if (batch->count) {
        qsort(batch->entries, batch->count, sizeof(struct config_entry *), compare_entries);
    }
    for (size_t i = 0; i < batch->count; i++) {
        if (!kept || batch->entries[i] != batch->entries[kept - 1]) {
            batch->entries[kept++] = batch->entries[i];
        }
    }
    batch->count = kept;
}

struct walk {
    const struct entry_cache *cache;
    const struct dict *tried; /* NULL to pass over every refused entry. */
    struct dict stuck; /* For each key that cannot be written, the entry that is the cause. */
};

enum step {
    STEP_DONE,
    STEP_DUE,
    STEP_UNREAD, /* Only our own write says that Consul has it. */
    STEP_STUCK
};

static enum step
visit(struct walk *walk, struct config_entry *entry)
{
    const struct config_entry *there =
        dict_get(entry_cache_entries(walk->cache, entry->kind), entry->key);
    if (there && there->digest == entry->digest) {
        return there->index ? STEP_DONE : STEP_UNREAD;
    }

    struct config_entry *cause = NULL;
    for (size_t i = 0; !cause && dict_count(&walk->stuck) && i < entry->needs.count; i++) {
        cause = dict_get(&walk->stuck, entry->needs.items[i]);
    }
    bool refused = entry_cache_refusal(walk->cache, entry->key, entry->digest) &&
                   (!walk->tried || dict_has(walk->tried, entry->key));
    if (!cause && (refused || (there && !there->ours))) {
        cause = entry;
    }
    if (cause) {
        dict_put(&walk->stuck, entry->key, cause);
    }
    return cause ? STEP_STUCK : STEP_DUE;
}

static const struct config_entry *
find_first(const struct entry_batch *batch, const struct entry_cache *cache,
           const struct dict *tried, enum step step)
{
    struct walk walk = {cache, tried, {0}};
    const struct config_entry *first = NULL;
    for (size_t i = 0; !batch->waiting && !first && i < batch->count; i++) {
        first = visit(&walk, batch->entries[i]) == step ? batch->entries[i] : NULL;
    }
    dict_clear(&walk.stuck, NULL);
    return first;
}

const struct config_entry *
entry_batch_next(const struct entry_batch *batch, const struct entry_cache *cache,
                 const struct dict *tried)
{
    return find_first(batch, cache, tried, STEP_DUE);
}

const struct config_entry *
entry_batch_next_unread(const struct entry_batch *batch, const struct entry_cache *cache)
{
    return find_first(batch, cache, NULL, STEP_UNREAD);
}

static void
blame(struct entry_progress *progress, const struct entry_cache *cache,
      const struct config_entry *cause)
{
    const char *refusal = entry_cache_refusal(cache, cause->key, cause->digest);
    progress->reason = refusal ? REASON_REFUSED : REASON_FOREIGN_ENTRY;
    progress->message = refusal ? xstrdup(refusal) : xasprintf(FOREIGN_MESSAGE, cause->key);
}

struct entry_progress
entry_batch_progress(const struct entry_batch *batch, const struct entry_cache *cache)
{
    struct entry_progress progress = {.pending = batch->waiting};
    struct walk walk = {cache, NULL, {0}};
    for (size_t i = 0; !batch->waiting && i < batch->count; i++) {
        struct config_entry *entry = batch->entries[i];
        enum step step = visit(&walk, entry);
        if (step == STEP_DONE) {
            continue;
        }
        uint64_t parts[] = {progress.diff_hash, entry->digest, step == STEP_STUCK};
        progress.diff_hash =
            hash_bytes(hash_string(HASH_BASIS, entry->key), parts, sizeof parts) | 1;
        progress.pending |= step != STEP_STUCK;

        /* Defaults that nothing else waits for are those of a backend that was left out. */
        if (step == STEP_STUCK && entry->kind != ENTRY_DEFAULTS && !progress.reason) {
            blame(&progress, cache, dict_get(&walk.stuck, entry->key));
        }
    }
    dict_clear(&walk.stuck, NULL);
    return progress;
}

static bool
has(const struct entry_cache *cache, const struct config_entry *entry)
{
    const struct config_entry *there =
        dict_get(entry_cache_entries(cache, entry->kind), entry->key);
    return there && there->digest == entry->digest;
}

bool
entry_batch_is_copied(const struct entry_batch *batch, const struct entry_cache *cache,
                      const struct entry_cache *copy)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (!has(copy, batch->entries[i]) && has(cache, batch->entries[i])) {
            return false;
        }
    }
    return true;
}

static bool
lags(const struct entry_cache *cache, const struct entry_cache *copy, const char *key)
{
    const struct config_entry *there = entry_cache_get(cache, key);
    return there && (there->ours ? !has(copy, there) : !entry_cache_get(copy, key));
}

bool
entry_can_follow(const struct config_entry *entry, const struct entry_cache *cache,
                 const struct entry_cache *copy)
{
    for (size_t i = 0; i < entry->needs.count; i++) {
        if (lags(cache, copy, entry->needs.items[i])) {
            return false;
        }
    }
    const struct config_entry *old = entry_cache_get(copy, entry->key);
    for (size_t i = 0; old && i < old->subsets.count; i++) {
        const char *subset = old->subsets.pairs[i].key;
        AUTO_FREE char *need = entry_subset_key(entry->name, subset);
        if (!strmap_get(&entry->subsets, subset) && entry_cache_is_needed(copy, need)) {
            return false;
        }
    }
    return !lags(cache, copy, entry->key);
}

bool
entry_is_orphan(const struct config_entry *entry, const struct dict *wanted,
                const struct entry_cache *cache)
{
    return entry->ours && !dict_has(wanted, entry->key) &&
           !entry_cache_is_needed(cache, entry->key);
}
