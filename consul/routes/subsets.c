#include "consul/routes/subsets.h"

#include <stdlib.h>

#include "k8s/util/text.h"

struct subsets {
    const struct entry_cache *cache;
    struct dict lists; /* By the resolver's key. */
};

struct subsets *
subsets_create(const struct entry_cache *cache)
{
    struct subsets *subsets = xmalloc(sizeof *subsets);
    *subsets = (struct subsets){.cache = cache};
    return subsets;
}

static void
list_destroy(void *list)
{
    strmap_clear(&((struct subset_list *) list)->filters);
    free(list);
}

void
subsets_destroy(struct subsets *subsets)
{
    if (subsets) {
        dict_clear(&subsets->lists, list_destroy);
        free(subsets);
    }
}

void
subsets_add(struct subsets *subsets, const char *service, const char *ns, const char *subset,
            const char *filter)
{
    AUTO_FREE char *key = entry_key(ENTRY_RESOLVER, service);
    struct subset_list *list = dict_get(&subsets->lists, key);
    if (!list) {
        list = xmalloc(sizeof *list);
        *list = (struct subset_list){.service = service, .ns = ns};
        dict_put(&subsets->lists, key, list);
    }
    if (!strmap_get(&list->filters, subset)) {
        strmap_set(&list->filters, subset, filter);
    }
}

const struct subset_list *
subsets_of(struct subsets *subsets, const char *service)
{
    AUTO_FREE char *key = entry_key(ENTRY_RESOLVER, service);
    struct subset_list *list = dict_get(&subsets->lists, key);
    if (list->hash) {
        return list;
    }
    const struct config_entry *there = entry_cache_get(subsets->cache, key);
    for (size_t i = 0; there && i < there->subsets.count; i++) {
        const struct strpair *old = &there->subsets.pairs[i];
        if (!strmap_get(&list->filters, old->key)) {
            AUTO_FREE char *need = entry_subset_key(service, old->key);
            if (entry_cache_is_needed(subsets->cache, need)) {
                strmap_set(&list->filters, old->key, old->value);
            }
        }
    }
    uint64_t hash = hash_string(HASH_BASIS, list->ns);
    for (size_t i = 0; i < list->filters.count; i++) {
        hash = hash_string(hash_string(hash, list->filters.pairs[i].key),
                           list->filters.pairs[i].value);
    }
    list->hash = hash | 1;
    return list;
}
