/* A hash table from strings to pointers, which iterates in order of insertion.  It owns its keys
 * but not its values.  All zeroes is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "k8s/util/strlist.h"

struct dict {
    struct dict_node *nodes;
};

struct dict_entry {
    const char *key;
    void *value;
    size_t size; /* For the owner to use; 0 at first. */
};

/* Declares 'entry', a struct dict_entry pointer.  The body may remove that entry, but no other. */
#define DICT_FOR_EACH(entry, dict)                                                                 \
    for (struct dict_entry * entry##_next, *entry = dict_first(dict);                              \
         entry && (entry##_next = dict_next(entry), true); entry = entry##_next)

/* These take a NULL key, and find nothing. */
void *dict_get(const struct dict *, const char *key);
struct dict_entry *dict_find(const struct dict *, const char *key);
bool dict_has(const struct dict *, const char *key);

/* Both return the value that was there, or NULL. */
void *dict_put(struct dict *, const char *key, void *value);
void *dict_remove(struct dict *, const char *key);

size_t dict_count(const struct dict *);

/* Appends the keys, and sorts 'keys'. */
void dict_keys(const struct dict *, struct strlist *keys);

/* Empties the table, passing each value to 'destroy' unless that is NULL. */
void dict_clear(struct dict *, void (*destroy)(void *));

struct dict_entry *dict_first(const struct dict *);
struct dict_entry *dict_next(const struct dict_entry *);
