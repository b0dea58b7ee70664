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

struct refusal {
    uint64_t digest;
    char message[];
};

struct mirror {
    char *cluster;
    struct shelf shelves[N_ENTRY_KINDS];
    struct dict needed, used; /* How many entries say so: size_t. */
    struct dict refusals;
    uint64_t stamp;
    struct mirror_changes changes;
};

struct mirror *
mirror_create(const char *cluster)
{
    struct mirror *mirror = xcalloc(1, sizeof *mirror);
    mirror->cluster = xstrdup(cluster);
    return mirror;
}

void
mirror_destroy(struct mirror *mirror)
{
    if (!mirror) {
        return;
    }
    for (int kind = 0; kind < N_ENTRY_KINDS; kind++) {
        dict_clear(&mirror->shelves[kind].entries, entry_unref);
        dict_clear(&mirror->shelves[kind].listed, entry_unref);
        dict_clear(&mirror->shelves[kind].stamps, free);
    }
    dict_clear(&mirror->needed, free);
    dict_clear(&mirror->used, free);
    dict_clear(&mirror->refusals, free);
    free(mirror->cluster);
    free(mirror);
}

const char *
mirror_cluster(const struct mirror *mirror)
{
    return mirror->cluster;
}

const struct config_entry *
mirror_get(const struct mirror *mirror, const char *key)
{
    for (int kind = 0; mirror && kind < N_ENTRY_KINDS; kind++) {
        if (str_starts(key, entry_kind_name(kind))) {
            return dict_get(&mirror->shelves[kind].entries, key);
        }
    }
    return NULL;
}

const struct config_entry *
mirror_find(const struct mirror *mirror, enum entry_kind kind, const char *name)
{
    AUTO_FREE char *key = entry_key(kind, name);
    return mirror ? dict_get(&mirror->shelves[kind].entries, key) : NULL;
}

const struct dict *
mirror_entries(const struct mirror *mirror, enum entry_kind kind)
{
    return &mirror->shelves[kind].entries;
}

bool
mirror_is_needed(const struct mirror *mirror, const char *key)
{
    return mirror && dict_has(&mirror->needed, key);
}

bool
mirror_is_used(const struct mirror *mirror, const char *use)
{
    return mirror && dict_has(&mirror->used, use);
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
replace(struct mirror *mirror, struct shelf *shelf, const char *key, struct config_entry *now)
{
    struct config_entry *old = dict_get(&shelf->entries, key);
    if (same(old, now)) {
        /* Only its index can be news. */
        if (old != now) {
            entry_unref(dict_put(&shelf->entries, key, entry_ref(now)));
        }
        return;
    }
    mirror_set_refusal(mirror, key, 0, NULL);
    mirror->changes.ours += (old && old->ours) || (now && now->ours);
    mirror->changes.foreign += (old && !old->ours) || (now && !now->ours);
    if (now) {
        count_up(&mirror->needed, &now->needs);
        count_up(&mirror->used, &now->uses);
        dict_put(&shelf->entries, key, entry_ref(now));
    } else {
        dict_remove(&shelf->entries, key);
    }
    if (old) {
        count_down(&mirror->needed, &old->needs);
        count_down(&mirror->used, &old->uses);
        entry_unref(old);
    }
}

void
mirror_set(struct mirror *mirror, enum entry_kind kind, const char *key, struct config_entry *entry)
{
    uint64_t *stamp = xmalloc(sizeof *stamp);
    *stamp = ++mirror->stamp;
    free(dict_put(&mirror->shelves[kind].stamps, key, stamp));
    replace(mirror, &mirror->shelves[kind], key, entry);
}

uint64_t
mirror_stamp(const struct mirror *mirror)
{
    return mirror->stamp;
}

struct listing {
    struct mirror *mirror;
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
take_item(void *aux, const struct split_item *item)
{
    struct listing *listing = aux;
    char hash[17];
    snprintf(hash, sizeof hash, "%016" PRIx64, hash_bytes(HASH_BASIS, item->text, item->length));

    struct config_entry *entry = dict_get(&listing->mirror->shelves[listing->kind].listed, hash);
    if (entry) {
        entry_ref(entry);
    } else {
        AUTO_JSON json_object *json =
            item->truncated ? NULL : js_parse(item->text, item->length, NULL);
        entry = json ? entry_from_json(listing->kind, json, listing->mirror->cluster)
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
apply_list(struct mirror *mirror, struct shelf *shelf, uint64_t stamp, const struct dict *listed)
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
            replace(mirror, shelf, item->key, item->value);
        }
    }
    DICT_FOR_EACH (known, &shelf->entries) {
        if (!dict_has(listed, known->key) && !dict_has(&shelf->stamps, known->key)) {
            replace(mirror, shelf, known->key, NULL);
        }
    }
    return agrees;
}

enum mirror_listing
mirror_take_list(struct mirror *mirror, enum entry_kind kind, uint64_t stamp, const char *text,
                 size_t length)
{
    struct shelf *shelf = &mirror->shelves[kind];
    struct listing listing = {.mirror = mirror, .kind = kind};
    enum mirror_listing result = MIRROR_MALFORMED;

    /* Some versions write an empty list as null. */
    bool whole = str_starts(text, "null") || (text[strspn(text, " \r\n")] == '[' &&
                                              split_all(text, length, take_item, &listing));
    if (whole && !listing.malformed) {
        result =
            apply_list(mirror, shelf, stamp, &listing.by_key) ? MIRROR_LISTED : MIRROR_OVERTAKEN;
        struct dict previous = shelf->listed;
        shelf->listed = listing.by_hash;
        listing.by_hash = previous;
    }
    dict_clear(&listing.by_key, NULL);
    dict_clear(&listing.by_hash, entry_unref);
    return result;
}

void
mirror_set_refusal(struct mirror *mirror, const char *key, uint64_t digest, const char *message)
{
    if (message ? str_eq(mirror_refusal(mirror, key, digest), message)
                : !dict_has(&mirror->refusals, key)) {
        return;
    }
    free(dict_remove(&mirror->refusals, key));
    if (message) {
        size_t size = strlen(message) + 1;
        struct refusal *refusal = xmalloc(sizeof *refusal + size);
        refusal->digest = digest;
        memcpy(refusal->message, message, size);
        dict_put(&mirror->refusals, key, refusal);
    }
    mirror->changes.refusals++;
}

const char *
mirror_refusal(const struct mirror *mirror, const char *key, uint64_t digest)
{
    const struct refusal *refusal = mirror ? dict_get(&mirror->refusals, key) : NULL;
    return refusal && refusal->digest == digest ? refusal->message : NULL;
}

void
mirror_prune_refusals(struct mirror *mirror, const struct dict *wanted)
{
    DICT_FOR_EACH (refusal, &mirror->refusals) {
        if (!dict_has(wanted, refusal->key) && !mirror_get(mirror, refusal->key)) {
            free(dict_remove(&mirror->refusals, refusal->key));
        }
    }
}

bool
mirror_is_confirmed(const struct mirror *mirror, enum entry_kind kind)
{
    return !dict_count(&mirror->shelves[kind].stamps);
}

struct mirror_changes
mirror_changes(const struct mirror *mirror)
{
    return mirror ? mirror->changes : (struct mirror_changes){0};
}
