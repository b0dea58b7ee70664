#include "consul/entries/order.h"

#include <string.h>

#include "k8s/util/text.h"

struct walk {
    const struct entry_cache *entry_cache;
    const struct dict *tried; /* NULL to pass over every refused entry. */
    struct dict stuck; /* For each key that cannot be written, the entry that is the cause. */
};

enum step {
    STEP_DONE,
    STEP_DUE,
    STEP_STUCK
};

static enum step
visit(struct walk *walk, struct config_entry *entry)
{
    const struct config_entry *there =
        dict_get(entry_cache_entries(walk->entry_cache, entry->kind), entry->key);
    if (there && there->digest == entry->digest) {
        return STEP_DONE;
    }

    struct config_entry *cause = NULL;
    for (size_t i = 0; !cause && dict_count(&walk->stuck) && i < entry->needs.count; i++) {
        cause = dict_get(&walk->stuck, entry->needs.items[i]);
    }
    bool refused = entry_cache_refusal(walk->entry_cache, entry->key, entry->digest) &&
                   (!walk->tried || dict_has(walk->tried, entry->key));
    if (!cause && (refused || (there && !there->ours))) {
        cause = entry;
    }
    if (cause) {
        dict_put(&walk->stuck, entry->key, cause);
    }
    return cause ? STEP_STUCK : STEP_DUE;
}

const struct config_entry *
order_next_write(const struct plan_parent *parent, const struct entry_cache *entry_cache,
                 const struct dict *tried)
{
    struct walk walk = {entry_cache, tried, {0}};
    const struct config_entry *next = NULL;
    for (size_t i = 0; !parent->waiting && !next && i < parent->n_entries; i++) {
        next = visit(&walk, parent->entries[i]) == STEP_DUE ? parent->entries[i] : NULL;
    }
    dict_clear(&walk.stuck, NULL);
    return next;
}

static void
blame(struct progress *progress, const struct entry_cache *entry_cache,
      const struct config_entry *cause)
{
    const char *refusal = entry_cache_refusal(entry_cache, cause->key, cause->digest);
    progress->reason = refusal ? "Refused" : FOREIGN_REASON;
    progress->message = refusal ? xstrdup(refusal) : xasprintf(FOREIGN_MESSAGE, cause->key);
}

struct progress
order_progress(const struct plan_parent *parent, const struct entry_cache *entry_cache)
{
    struct progress progress = {
        .pending = parent->waiting,
        .reason = parent->clash.reason,
        .message = xstrdup_or_null(parent->clash.message),
    };
    struct walk walk = {entry_cache, NULL, {0}};
    for (size_t i = 0; !parent->waiting && i < parent->n_entries; i++) {
        struct config_entry *entry = parent->entries[i];
        enum step step = visit(&walk, entry);
        if (step == STEP_DONE) {
            continue;
        }
        uint64_t parts[] = {progress.diff_hash, entry->digest, step};
        progress.diff_hash =
            hash_bytes(hash_string(HASH_BASIS, entry->key), parts, sizeof parts) | 1;
        progress.pending |= step == STEP_DUE;

        /* Defaults that nothing else waits for are those of a backend that was left out. */
        if (step == STEP_STUCK && entry->kind != ENTRY_DEFAULTS && !progress.reason) {
            blame(&progress, entry_cache, dict_get(&walk.stuck, entry->key));
        }
    }
    dict_clear(&walk.stuck, NULL);
    return progress;
}

bool
order_may_delete(const struct route_plan *plan, const struct entry_cache *entry_cache,
                 const struct config_entry *entry)
{
    return entry->ours && !plan->unsupported.reason && !dict_has(&plan->entries, entry->key) &&
           !entry_cache_is_needed(entry_cache, entry->key);
}

/* Invalid content is a 500, and so is trouble between an agent and its servers.  Only the words
 * tell them apart. */
bool
order_is_refusal(int status, const char *error)
{
    static const char *const passing[] = {
        "No cluster leader",
        "No known Consul servers",
        "No path to datacenter",
        "Raft leader not found",
        "node is not the leader",
        "leadership lost",
        "leadership transfer",
        "Not ready to serve",
        "rpc error getting client",
        "connection re",
        "connection is shut",
        "broken pipe",
        "i/o timeout",
        "i/o deadline",
        "timed out",
        ": EOF",
        "unexpected EOF",
        "stream closed",
        "session shutdown",
        "rate limit",
        "ACL not found",
    };
    for (size_t i = 0; i < ARRAY_SIZE(passing); i++) {
        if (strstr(error, passing[i])) {
            return false;
        }
    }
    return status == 400 || status == 403 || status == 413 || status == 500;
}
