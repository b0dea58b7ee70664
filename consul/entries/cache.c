#include "consul/entries/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/json/stream.h"
#include "k8s/util/text.h"

struct shelf {
    struct dict entries; /* By key. */
    struct dict listed;  /* The last list's entries, by a hash of their text. */
    struct dict stamps;  /* Of the keys set since the last list was asked for: uint64_t. */
};

struct entry_refusal {
    uint64_t digest;
    char message[];
};

struct entry_cache {
    char *manager, *cluster;
    struct entry_owner owner; /* Of those two. */
    struct shelf shelves[N_ENTRY_KINDS];
    struct dict needed, used; /* How many entries say so: size_t. */
    struct dict refusals;
    uint64_t stamp;
    struct entry_cache_changes changes;
};

struct entry_cache *
entry_cache_create(const struct entry_owner *owner)
{
    struct entry_cache *cache = xcalloc(1, sizeof *cache);
    cache->owner.manager = cache->manager = xstrdup(owner->manager);
    cache->owner.cluster = cache->cluster = xstrdup(owner->cluster);
    return cache;
}

void
entry_cache_destroy(struct entry_cache *cache)
{
    if (!cache) {
        return;
    }
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        dict_clear(&cache->shelves[kind].entries, entry_unref);
        dict_clear(&cache->shelves[kind].listed, entry_unref);
        dict_clear(&cache->shelves[kind].stamps, free);
    }
    dict_clear(&cache->needed, free);
    dict_clear(&cache->used, free);
    dict_clear(&cache->refusals, free);
    free(cache->manager);
    free(cache->cluster);
    free(cache);
}

const struct entry_owner *
entry_cache_owner(const struct entry_cache *cache)
{
    return &cache->owner;
}

const struct config_entry *
entry_cache_get(const struct entry_cache *cache, const char *key)
{
    for (int kind = 0; cache && kind < N_ENTRY_KINDS; kind++) {
        if (str_starts(key, entry_kind_name(kind))) {
            return dict_get(&cache->shelves[kind].entries, key);
        }
    }
    return NULL;
}

const struct config_entry *
entry_cache_find(const struct entry_cache *cache, enum entry_kind kind, const char *name)
{
    AUTO_FREE char *key = entry_key(kind, name);
    return cache ? dict_get(&cache->shelves[kind].entries, key) : NULL;
}

const char *
entry_cache_protocol(const struct entry_cache *cache, const char *service)
{
    const struct config_entry *own = entry_cache_find(cache, ENTRY_DEFAULTS, service);
    if (own) {
        return own->ours ? NULL : str_or(own->protocol, "unknown");
    }
    const struct config_entry *global = entry_cache_find(cache, ENTRY_PROXY_DEFAULTS, "global");
    return global ? str_or(global->protocol, NULL) : NULL;
}

bool
entry_cache_is_terminated(const struct entry_cache *cache, const char *service)
{
    AUTO_FREE char *lower = str_lower(xstrdup(service));
    for (const struct dict_entry *item =
             cache ? dict_first(&cache->shelves[ENTRY_TERMINATING].entries) : NULL;
         item; item = dict_next(item)) {
        const struct config_entry *gateway = item->value;
        if (strlist_has(&gateway->terminates, lower) || strlist_has(&gateway->terminates, "*")) {
            return true;
        }
    }
    return false;
}

const struct dict *
entry_cache_entries(const struct entry_cache *cache, enum entry_kind kind)
{
    return &cache->shelves[kind].entries;
}

bool
entry_cache_is_needed(const struct entry_cache *cache, const char *key)
{
    return cache && dict_has(&cache->needed, key);
}

bool
entry_cache_is_used(const struct entry_cache *cache, const char *use)
{
    return cache && dict_has(&cache->used, use);
}

static void
count_up(struct dict *counts, const struct strlist *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        size_t *count = dict_get(counts, keys->items[i]);
        if (!count) {
            count = xcalloc(1, sizeof *count);
            dict_put(counts, keys->items[i], count);
        }
        ++*count;
    }
}

static void
count_down(struct dict *counts, const struct strlist *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        size_t *count = dict_get(counts, keys->items[i]);
        if (--*count == 0) {
            free(dict_remove(counts, keys->items[i]));
        }
    }
}

static bool
same(const struct config_entry *a, const struct config_entry *b)
{
    return a == b || (a && b && a->ours == b->ours && a->digest == b->digest &&
                      str_eq(a->protocol, b->protocol) && strlist_equal(&a->needs, &b->needs));
}

static void
replace(struct entry_cache *cache, struct shelf *shelf, const char *key, struct config_entry *now)
{
    struct config_entry *old = dict_get(&shelf->entries, key);
    if (same(old, now)) {
        /* Only its index can be news. */
        if (old != now) {
            entry_unref(dict_put(&shelf->entries, key, entry_ref(now)));
        }
        return;
    }
    entry_cache_set_refusal(cache, key, 0, NULL);
    cache->changes.ours += (old && old->ours) || (now && now->ours);
    cache->changes.foreign += (old && !old->ours) || (now && !now->ours);
    if (now) {
        count_up(&cache->needed, &now->needs);
        count_up(&cache->used, &now->uses);
        dict_put(&shelf->entries, key, entry_ref(now));
    } else {
        dict_remove(&shelf->entries, key);
    }
    if (old) {
        count_down(&cache->needed, &old->needs);
        count_down(&cache->used, &old->uses);
        for (size_t i = 0; i < old->needs.count; i++) {
            const char *need = old->needs.items[i];
            cache->changes.subsets += strchr(need, '#') && !dict_has(&cache->needed, need);
        }
        entry_unref(old);
    }
}

void
entry_cache_set(struct entry_cache *cache, enum entry_kind kind, const char *key,
                struct config_entry *entry)
{
    uint64_t *stamp = xmalloc(sizeof *stamp);
    *stamp = ++cache->stamp;
    free(dict_put(&cache->shelves[kind].stamps, key, stamp));
    replace(cache, &cache->shelves[kind], key, entry);
}

uint64_t
entry_cache_stamp(const struct entry_cache *cache)
{
    return cache->stamp;
}

struct entry_listing {
    struct entry_cache *cache;
    enum entry_kind kind;
    struct dict by_hash; /* Holds the references. */
    struct dict by_key;
    bool malformed;
};

/* An entry past the size limits still exists.  Consul puts its name first. */
static struct config_entry *
read_oversized(enum entry_kind kind, const char *text)
{
    AUTO_FREE char *start = xasprintf("{\"Kind\":\"%s\",\"Name\":\"", entry_kind_name(kind));
    const char *name = str_after(text, start);
    AUTO_FREE char *copy = name ? xmemdup0(name, strcspn(name, "\"")) : NULL;
    return copy ? entry_create_opaque(kind, copy) : NULL;
}

static void
take_item(void *aux, const struct json_stream_item *item)
{
    struct entry_listing *listing = aux;
    char hash[17];
    snprintf(hash, sizeof hash, "%016" PRIx64, hash_bytes(HASH_BASIS, item->text, item->length));

    struct config_entry *entry = dict_get(&listing->cache->shelves[listing->kind].listed, hash);
    if (entry) {
        entry_ref(entry);
    } else {
        AUTO_JSON json_object *json = json_stream_item_parse(item);
        entry = json ? entry_from_json(listing->kind, json, &listing->cache->owner)
                     : read_oversized(listing->kind, item->text);
    }
    if (entry) {
        dict_put(&listing->by_key, entry->key, entry);
        entry_unref(dict_put(&listing->by_hash, hash, entry));
    }
    listing->malformed |= !entry || item->name;
}

/* Returns false if the list disagrees with what is newer than it. */
static bool
apply_list(struct entry_cache *cache, struct shelf *shelf, uint64_t stamp,
           const struct dict *listed)
{
    bool agrees = true;
    DICT_FOR_EACH (set, &shelf->stamps) {
        if (*(uint64_t *) set->value <= stamp) {
            free(dict_remove(&shelf->stamps, set->key));
        } else {
            agrees &= same(dict_get(&shelf->entries, set->key), dict_get(listed, set->key));
        }
    }
    DICT_FOR_EACH (item, listed) {
        if (!dict_has(&shelf->stamps, item->key)) {
            replace(cache, shelf, item->key, item->value);
        }
    }
    DICT_FOR_EACH (known, &shelf->entries) {
        if (!dict_has(listed, known->key) && !dict_has(&shelf->stamps, known->key)) {
            replace(cache, shelf, known->key, NULL);
        }
    }
    return agrees;
}

enum entry_cache_listing
entry_cache_take_list(struct entry_cache *cache, enum entry_kind kind, uint64_t stamp,
                      const char *text, size_t length)
{
    struct shelf *shelf = &cache->shelves[kind];
    struct entry_listing listing = {.cache = cache, .kind = kind};
    enum entry_cache_listing result = ENTRY_CACHE_MALFORMED;

    /* Some versions write an empty list as null. */
    bool whole = str_starts(text, "null") || (text[strspn(text, " \r\n")] == '[' &&
                                              json_stream_all(text, length, take_item, &listing));
    if (whole && !listing.malformed) {
        result = apply_list(cache, shelf, stamp, &listing.by_key) ? ENTRY_CACHE_LISTED
                                                                  : ENTRY_CACHE_OVERTAKEN;
        struct dict previous = shelf->listed;
        shelf->listed = listing.by_hash;
        listing.by_hash = previous;
    }
    dict_clear(&listing.by_key, NULL);
    dict_clear(&listing.by_hash, entry_unref);
    return result;
}

void
entry_cache_set_refusal(struct entry_cache *cache, const char *key, uint64_t digest,
                        const char *message)
{
    if (message ? str_eq(entry_cache_refusal(cache, key, digest), message)
                : !dict_has(&cache->refusals, key)) {
        return;
    }
    free(dict_remove(&cache->refusals, key));
    if (message) {
        size_t size = strlen(message) + 1;
        struct entry_refusal *refusal = xmalloc(sizeof *refusal + size);
        refusal->digest = digest;
        memcpy(refusal->message, message, size);
        dict_put(&cache->refusals, key, refusal);
    }
    cache->changes.refusals++;
}

const char *
entry_cache_refusal(const struct entry_cache *cache, const char *key, uint64_t digest)
{
    const struct entry_refusal *refusal = cache ? dict_get(&cache->refusals, key) : NULL;
    return refusal && refusal->digest == digest ? refusal->message : NULL;
}

void
entry_cache_prune_refusals(struct entry_cache *cache, const struct dict *wanted)
{
    DICT_FOR_EACH (refusal, &cache->refusals) {
        if (!dict_has(wanted, refusal->key) && !entry_cache_get(cache, refusal->key)) {
            free(dict_remove(&cache->refusals, refusal->key));
        }
    }
}

bool
entry_cache_is_confirmed(const struct entry_cache *cache, enum entry_kind kind)
{
    return !dict_count(&cache->shelves[kind].stamps);
}

struct entry_cache_changes
entry_cache_changes(const struct entry_cache *cache)
{
    return cache ? cache->changes : (struct entry_cache_changes){0};
}
