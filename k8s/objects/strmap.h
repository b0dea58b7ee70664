/* A small map of strings to strings, sorted by key: labels, annotations, selectors.  It owns its
 * strings.  All zeroes is empty.  For many entries or other values, see dict.h. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

struct strpair {
    char *key;
    const char *value; /* Shares the key's allocation. */
};

struct strmap {
    struct strpair *pairs;
    size_t count;
};

#define AUTO_STRMAP __attribute__((cleanup(strmap_clear)))

void strmap_set(struct strmap *, const char *key, const char *value);

/* NULL if absent, or if the map is NULL. */
const char *strmap_get(const struct strmap *, const char *key);

/* Adds those string fields of a JSON object that 'keep' accepts, or all if it is NULL.  A NUL in a
 * value becomes the control character SUB. */
typedef bool strmap_filter(const char *key, const char *value);
void strmap_from_json(struct strmap *, json_object *, strmap_filter *keep);
json_object *strmap_to_json(const struct strmap *);

/* True if every pair of 'part' is in 'whole'. */
bool strmap_contains(const struct strmap *whole, const struct strmap *part);
bool strmap_equal(const struct strmap *, const struct strmap *);
void strmap_clear(struct strmap *);
