#include "k8s/objects/strmap.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* Where 'key' is, or would go. */
static size_t
position(const struct strmap *map, const char *key)
{
    size_t low = 0, high = map->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(map->pairs[middle].key, key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

void
strmap_set(struct strmap *map, const char *key, const char *value)
{
    size_t key_size = strlen(key) + 1, value_size = strlen(value) + 1;
    char *both = xmalloc(key_size + value_size);
    memcpy(both, key, key_size);
    memcpy(both + key_size, value, value_size);

    size_t i = position(map, key);
    if (i < map->count && str_eq(map->pairs[i].key, key)) {
        free(map->pairs[i].key);
    } else {
        /* Sized exactly: there are thousands of these, and most hold one or two pairs. */
        map->pairs = xrealloc(map->pairs, (map->count + 1) * sizeof *map->pairs);
        memmove(&map->pairs[i + 1], &map->pairs[i], (map->count++ - i) * sizeof *map->pairs);
    }
    map->pairs[i] = (struct strpair){both, both + key_size};
}

const char *
strmap_get(const struct strmap *map, const char *key)
{
    if (!map || !key) {
        return NULL;
    }
    size_t i = position(map, key);
    return i < map->count && str_eq(map->pairs[i].key, key) ? map->pairs[i].value : NULL;
}

/* JSON may hold a NUL, and cutting there could turn a malformed value into a valid other one. */
static char *
copy_whole(json_object *string)
{
    size_t length = (size_t) json_object_get_string_len(string);
    char *copy = xmemdup0(json_object_get_string(string), length);
    for (size_t i = strlen(copy); i < length; i += strlen(copy + i)) {
        copy[i] = '\x1a';
    }
    return copy;
}

void
strmap_from_json(struct strmap *map, json_object *object, strmap_filter *keep)
{
    JS_FOR_EACH_FIELD (field, object) {
        AUTO_FREE char *value = js_string(field.value, "") ? copy_whole(field.value) : NULL;
        if (value && (!keep || keep(field.name, value))) {
            strmap_set(map, field.name, value);
        }
    }
}

json_object *
strmap_to_json(const struct strmap *map)
{
    json_object *object = json_object_new_object();
    for (size_t i = 0; i < map->count; i++) {
        js_set_string(object, map->pairs[i].key, map->pairs[i].value);
    }
    return object;
}

bool
strmap_contains(const struct strmap *whole, const struct strmap *part)
{
    for (size_t i = 0; i < part->count; i++) {
        const char *value = strmap_get(whole, part->pairs[i].key);
        if (!value || !str_eq(value, part->pairs[i].value)) {
            return false;
        }
    }
    return true;
}

bool
strmap_equal(const struct strmap *a, const struct strmap *b)
{
    return a->count == b->count && strmap_contains(a, b);
}

void
strmap_clear(struct strmap *map)
{
    for (size_t i = 0; i < map->count; i++) {
        free(map->pairs[i].key);
    }
    free(map->pairs);
    *map = (struct strmap){0};
}
