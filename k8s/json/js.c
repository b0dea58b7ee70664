#include "k8s/json/js.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/text.h"

static bool
has_type(json_object *value, enum json_type type)
{
    return json_object_is_type(value, type);
}

static bool
is_number(json_object *value)
{
    return has_type(value, json_type_int) || has_type(value, json_type_double);
}

/* Returns why 'text' may not be parsed, or NULL.  It allocates nothing on the way. */
static char *
screen(const char *text, size_t length, bool *malformed)
{
    if (length > JS_MAX_BYTES) {
        return xasprintf("it is larger than %zu MiB", JS_MAX_BYTES >> 20);
    }
    long depth = 0, containers = 0, commas = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"') {
            for (i++; i < length && text[i] != '"'; i++) {
                i += text[i] == '\\';
            }
        } else if (text[i] == '\'') {
            /* json-c takes these as quotes, which would hide brackets from this count. */
            *malformed = true;
            return xasprintf("invalid JSON at byte %zu: unexpected single quote", i);
        } else if (text[i] == ',' && ++commas >= JS_MAX_VALUES) {
            return xasprintf("it has more than %d values", JS_MAX_VALUES);
        } else if (text[i] == '}' || text[i] == ']') {
            depth--;
        } else if (text[i] == '{' || text[i] == '[') {
            if (++depth > JS_MAX_DEPTH) {
                return xasprintf("it is nested more than %d deep", JS_MAX_DEPTH);
            }
            if (++containers > JS_MAX_CONTAINERS) {
                return xasprintf("it has more than %d objects and arrays", JS_MAX_CONTAINERS);
            }
        }
    }
    return NULL;
}

bool
js_is_past_limits(const char *text, size_t length)
{
    bool malformed = false;
    AUTO_FREE char *why = screen(text, length, &malformed);
    return why && !malformed;
}

static json_object *
parse_checked(const char *text, size_t length, char **error)
{
    json_tokener *tokener = json_tokener_new_ex(JS_MAX_DEPTH + 1);
    if (!tokener) {
        mem_exhausted();
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *value = json_tokener_parse_ex(tokener, text, (int) length);
    size_t end = json_tokener_get_parse_end(tokener);
    if (json_tokener_get_error(tokener) == json_tokener_continue) {
        value = json_tokener_parse_ex(tokener, "", 1); /* A number ends only here. */
    }

    enum json_tokener_error status = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (value && end == length) {
        return value;
    }
    *error = xasprintf("invalid JSON at byte %zu: %s", end,
                       status != json_tokener_success ? json_tokener_error_desc(status)
                       : value                        ? "text follows the value"
                                                      : "null is not a document");
    json_object_put(value);
    return NULL;
}

json_object *
js_parse(const char *text, size_t length, char **error)
{
    bool malformed;
    AUTO_FREE char *why = screen(text, length, &malformed);
    json_object *value = why ? NULL : parse_checked(text ? text : "", length, &why);
    if (!value && error) {
        *error = STEAL(why);
    }
    return value;
}

const char *
js_dump(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

const char *
js_dump_pretty(json_object *value)
{
    return json_object_to_json_string_ext(
        value, JSON_C_TO_STRING_NOSLASHESCAPE | JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
}

json_object *
js_field(json_object *object, const char *name)
{
    json_object *value = NULL;
    if (name && has_type(object, json_type_object)) {
        json_object_object_get_ex(object, name, &value);
    }
    return value;
}

json_object *
js_get(json_object *value, const char *path)
{
    for (const char *dot; value && (dot = strchr(path, '.')); path = dot + 1) {
        char name[128];
        size_t length = (size_t) (dot - path);
        if (length >= sizeof name) {
            return NULL;
        }
        memcpy(name, path, length);
        name[length] = '\0';
        value = js_field(value, name);
    }
    return *path ? js_field(value, path) : value;
}

static json_object *
get_typed(json_object *root, const char *path, enum json_type type)
{
    json_object *value = js_get(root, path);
    return has_type(value, type) ? value : NULL;
}

json_object *
js_object(json_object *root, const char *path)
{
    return get_typed(root, path, json_type_object);
}

json_object *
js_array(json_object *root, const char *path)
{
    return get_typed(root, path, json_type_array);
}

const char *
js_string(json_object *root, const char *path)
{
    json_object *value = get_typed(root, path, json_type_string);
    return value ? json_object_get_string(value) : NULL;
}

bool
js_is(json_object *root, const char *path, const char *wanted)
{
    const char *value = js_string(root, path);
    return value && wanted && strcmp(value, wanted) == 0;
}

bool
js_bool(json_object *root, const char *path, bool if_absent)
{
    json_object *value = get_typed(root, path, json_type_boolean);
    return value ? json_object_get_boolean(value) : if_absent;
}

int64_t
js_int(json_object *root, const char *path, int64_t if_absent)
{
    json_object *value = js_get(root, path);
    if (has_type(value, json_type_int)) {
        return json_object_get_int64(value);
    }
    double real = js_double(value, "", 0.5);
    return real > -9e15 && real < 9e15 && real == (double) (int64_t) real ? (int64_t) real
                                                                          : if_absent;
}

double
js_double(json_object *root, const char *path, double if_absent)
{
    json_object *value = js_get(root, path);
    return is_number(value) ? json_object_get_double(value) : if_absent;
}

void
js_strings(json_object *root, const char *path, struct strlist *list)
{
    json_object *array = js_array(root, path);
    JS_FOR_EACH (item, array) {
        if (js_string(item, "")) {
            strlist_add(list, js_string(item, ""));
        }
    }
}

size_t
js_length(json_object *array)
{
    return has_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *
js_at(json_object *array, size_t index)
{
    return index < js_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

json_object *
js_find(json_object *array, const char *path, const char *wanted)
{
    JS_FOR_EACH (item, array) {
        if (js_is(item, path, wanted)) {
            return item;
        }
    }
    return NULL;
}

struct js_cursor
js_cursor_start(json_object *object)
{
    bool is_object = has_type(object, json_type_object);
    return (struct js_cursor){.next = is_object ? json_object_get_object(object)->head : NULL};
}

bool
js_cursor_next(struct js_cursor *cursor)
{
    struct lh_entry *entry = cursor->next;
    if (entry) {
        *cursor = (struct js_cursor){lh_entry_k(entry), lh_entry_v(entry), entry->next};
    }
    return entry != NULL;
}

static bool
fields_agree(json_object *a, json_object *b)
{
    JS_FOR_EACH_FIELD (field, a) {
        if (!js_equal(field.value, js_field(b, field.name))) {
            return false;
        }
    }
    JS_FOR_EACH_FIELD (field, b) {
        if (field.value && !js_field(a, field.name)) {
            return false;
        }
    }
    return true;
}

bool
js_equal(json_object *a, json_object *b)
{
    if (json_object_get_type(a) != json_object_get_type(b)) {
        return is_number(a) && is_number(b) && js_double(a, "", 0) == js_double(b, "", 0);
    }
    if (has_type(a, json_type_object)) {
        return fields_agree(a, b);
    }
    if (has_type(a, json_type_array)) {
        JS_FOR_EACH (item, a) {
            if (!js_equal(item, js_at(b, item_index))) {
                return false;
            }
        }
        return js_length(a) == js_length(b);
    }
    return json_object_equal(a, b);
}
