#include "k8s/util/strlist.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/text.h"

void
strlist_take(struct strlist *list, char *string)
{
    list->items = xgrow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = string;
}

void
strlist_add(struct strlist *list, const char *string)
{
    strlist_take(list, xstrdup(str_or(string, "")));
}

bool
strlist_add_new(struct strlist *list, const char *string)
{
    if (strlist_has(list, string)) {
        return false;
    }
    strlist_add(list, string);
    return true;
}

void
strlist_extend(struct strlist *list, const struct strlist *more)
{
    for (size_t i = 0; i < more->count; i++) {
        strlist_add(list, more->items[i]);
    }
}

void
strlist_split(struct strlist *list, const char *string, char separator)
{
    AUTO_FREE char *copy = xstrdup_or_null(string);
    const char separators[] = {separator, '\0'};
    for (char *rest = copy; rest;) {
        const char *piece = str_trim(strsep(&rest, separators));
        if (*piece) {
            strlist_add(list, piece);
        }
    }
}

bool
strlist_has(const struct strlist *list, const char *string)
{
    for (size_t i = 0; list && i < list->count; i++) {
        if (str_eq(list->items[i], string)) {
            return true;
        }
    }
    return false;
}

bool
strlist_equal(const struct strlist *a, const struct strlist *b)
{
    if (a->count != b->count) {
        return false;
    }
    for (size_t i = 0; i < a->count; i++) {
        if (!str_eq(a->items[i], b->items[i])) {
            return false;
        }
    }
    return true;
}

static int
compare_items(const void *a, const void *b)
{
    return strcmp(*(char *const *) a, *(char *const *) b);
}

void
strlist_sort(struct strlist *list)
{
    if (list->count) {
        qsort(list->items, list->count, sizeof *list->items, compare_items);
    }
}

void
strlist_sort_unique(struct strlist *list)
{
    size_t kept = 0;
    strlist_sort(list);
    for (size_t i = 0; i < list->count; i++) {
        if (kept && strcmp(list->items[i], list->items[kept - 1]) == 0) {
            free(list->items[i]);
        } else {
            list->items[kept++] = list->items[i];
        }
    }
    list->count = kept;
}

char *
strlist_join(const struct strlist *list, const char *separator)
{
    struct text text = {0};
    for (size_t i = 0; i < list->count; i++) {
        text_puts(&text, i ? separator : "");
        text_puts(&text, list->items[i]);
    }
    return text_steal(&text);
}

void
strlist_clear(struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i]);
    }
    free(list->items);
    *list = (struct strlist){0};
}
