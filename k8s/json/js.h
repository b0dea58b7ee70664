/* JSON access that checks types.  json-c's own getters coerce ("false" is true) or abort, so
 * nothing else calls them.  Here a value of the wrong type is the same as an absent one, and NULL
 * is accepted everywhere.
 *
 * A 'path' is field names joined by dots, such as "spec.template.metadata"; "" is the value
 * itself.  For a name that may hold a dot, use js_field().  Getters return borrowed values. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "k8s/util/mem.h"
#include "k8s/util/strlist.h"

/* Limits on one object, which bound what parsing it can cost. */
#define JS_MAX_BYTES ((size_t) 4 << 20)
#define JS_MAX_DEPTH 128
#define JS_MAX_CONTAINERS 30000
#define JS_MAX_VALUES 200000

#define AUTO_JSON __attribute__((cleanup(js_cleanup)))

/* Checks the limits, then parses exactly one value.  On failure returns NULL and, unless 'error'
 * is NULL, stores a message that the caller frees.  A bare null is a failure. */
json_object *js_parse(const char *text, size_t length, char **error);

/* Tells one such failure from the other. */
bool js_is_past_limits(const char *text, size_t length);

/* Compact text, valid until the value changes or is dumped again. */
const char *js_dump(json_object *);
const char *js_dump_pretty(json_object *);

json_object *js_field(json_object *, const char *name);
json_object *js_get(json_object *, const char *path);
json_object *js_object(json_object *, const char *path);
json_object *js_array(json_object *, const char *path);
const char *js_string(json_object *, const char *path); /* NULL if absent. */
bool js_is(json_object *, const char *path, const char *wanted);
bool js_bool(json_object *, const char *path, bool if_absent);
int64_t js_int(json_object *, const char *path, int64_t if_absent); /* Takes 2.0, not 2.5. */
double js_double(json_object *, const char *path, double if_absent);

/* Appends the strings of the array at 'path'. */
void js_strings(json_object *, const char *path, struct strlist *);

size_t js_length(json_object *array);
json_object *js_at(json_object *array, size_t index);

/* The first item whose string at 'path' is 'wanted'. */
json_object *js_find(json_object *array, const char *path, const char *wanted);

/* Declares 'item' and 'item##_index'.  Evaluates 'array' on each turn. */
#define JS_FOR_EACH(item, array)                                                                   \
    for (size_t item##_index = 0, item##_go = 1; item##_go && item##_index < js_length(array);     \
         item##_index++)                                                                           \
        for (json_object *item = (item##_go = 0, js_at(array, item##_index)); !item##_go;          \
             item##_go = 1)

/* Declares 'field', a struct js_cursor.  The body may not remove fields. */
#define JS_FOR_EACH_FIELD(field, object)                                                           \
    for (struct js_cursor field = js_cursor_start(object); js_cursor_next(&(field));)

struct js_cursor {
    const char *name;
    json_object *value;
    struct lh_entry *next;
};
struct js_cursor js_cursor_start(json_object *);
bool js_cursor_next(struct js_cursor *);

/* Building.  'name' is one field name, never a path.  Values are taken over; a NULL value or
 * string is stored as null. */
void js_set(json_object *, const char *name, json_object *value);
void js_set_string(json_object *, const char *name, const char *);
void js_set_nonempty(json_object *, const char *name, const char *); /* Skips NULL and "". */
void js_set_format(json_object *, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
void js_set_int(json_object *, const char *name, int64_t);
void js_set_bool(json_object *, const char *name, bool);
void js_unset(json_object *, const char *name);
void js_append(json_object *array, json_object *value);
void js_append_string(json_object *array, const char *);
json_object *js_append_object(json_object *array); /* Returns the new item, borrowed. */
json_object *js_from_strlist(const struct strlist *);

/* Return the field, borrowed, after making it if it was absent or of another type. */
json_object *js_ensure_object(json_object *, const char *name);
json_object *js_ensure_array(json_object *, const char *name);

json_object *js_copy(json_object *);

/* Equality by meaning: 1 equals 1.0, a null field equals an absent one, field order is free. */
bool js_equal(json_object *, json_object *);

void js_cleanup(json_object **);
void js_destroy(void *); /* json_object_put(), for dict_clear(). */
