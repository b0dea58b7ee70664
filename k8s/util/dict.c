#include "k8s/util/dict.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/mem.h"

#define uthash_fatal(message) mem_exhausted()
#include <uthash.h>

struct dict_node {
    struct dict_entry entry;
    UT_hash_handle hh;
    char key[];
};

static struct dict_node *
find(const struct dict *dict, const char *key)
{
    struct dict_node *node = NULL;
    if (key) {
        HASH_FIND_STR(dict->nodes, key, node);
    }
    return node;
}

void *
dict_get(const struct dict *dict, const char *key)
{
    struct dict_node *node = find(dict, key);
    return node ? node->entry.value : NULL;
}

struct dict_entry *
dict_find(const struct dict *dict, const char *key)
{
    struct dict_node *node = find(dict, key);
    return node ? &node->entry : NULL;
}

bool
dict_has(const struct dict *dict, const char *key)
{
    return find(dict, key) != NULL;
}

void *
dict_put(struct dict *dict, const char *key, void *value)
{
    struct dict_node *node = find(dict, key);
    if (!node) {
        size_t length = strlen(key);
        node = xcalloc(1, sizeof *node + length + 1);
        node->entry.key = memcpy(node->key, key, length + 1);
        HASH_ADD_KEYPTR(hh, dict->nodes, node->key, length, node);
    }
    void *old = node->entry.value;
    node->entry.value = value;
    return old;
}

void *
dict_remove(struct dict *dict, const char *key)
{
    struct dict_node *node = find(dict, key);
    if (!node) {
        return NULL;
    }
    void *old = node->entry.value;
    HASH_DEL(dict->nodes, node);
    free(node);
    return old;
}

size_t
dict_count(const struct dict *dict)
{
    return HASH_COUNT(dict->nodes);
}

void
dict_keys(const struct dict *dict, struct strlist *keys)
{
    DICT_FOR_EACH (entry, dict) {
        strlist_add(keys, entry->key);
    }
    strlist_sort(keys);
}

void
dict_clear(struct dict *dict, void (*destroy)(void *))
{
    /* Emptied first, so that 'destroy' may look the table up. */
    struct dict_node *node = dict->nodes;
    HASH_CLEAR(hh, dict->nodes);
    while (node) {
        struct dict_node *next = node->hh.next;
        if (destroy && node->entry.value) {
            destroy(node->entry.value);
        }
        free(node);
        node = next;
    }
}

struct dict_entry *
dict_first(const struct dict *dict)
{
    return dict->nodes ? &dict->nodes->entry : NULL;
}

struct dict_entry *
dict_next(const struct dict_entry *entry)
{
    struct dict_node *next = CONTAINER_OF(entry, struct dict_node, entry)->hh.next;
    return next ? &next->entry : NULL;
}
