/* A list of strings, which it owns.  All zeroes is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strlist {
    char **items;
    size_t count;
};

#define AUTO_STRLIST __attribute__((cleanup(strlist_clear)))

void strlist_add(struct strlist *, const char *);
void strlist_take(struct strlist *, char *);          /* Takes the string over. */
bool strlist_add_new(struct strlist *, const char *); /* Unless present; true if added. */
void strlist_extend(struct strlist *, const struct strlist *);

/* Appends the pieces of 'string' (which may be NULL), trimmed, without the empty ones. */
void strlist_split(struct strlist *, const char *string, char separator);

bool strlist_has(const struct strlist *, const char *);
bool strlist_equal(const struct strlist *, const struct strlist *);
void strlist_sort(struct strlist *);
void strlist_sort_unique(struct strlist *); /* Also drops repeats. */

/* The caller frees the result. */
char *strlist_join(const struct strlist *, const char *separator);

void strlist_clear(struct strlist *);
