/* The half of js.h that makes and changes values. */
#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

void
js_set(json_object *object, const char *name, json_object *value)
{
    if (!js_object(object, "")) {
        json_object_put(value);
    } else if (json_object_object_add(object, name, value) != 0) {
        mem_exhausted();
    }
}

void
js_set_string(json_object *object, const char *name, const char *string)
{
    js_set(object, name, string ? json_object_new_string(string) : NULL);
}

void
js_set_nonempty(json_object *object, const char *name, const char *string)
{
    if (!str_empty(string)) {
        js_set_string(object, name, string);
    }
}

void
js_set_format(json_object *object, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *string = xvasprintf(format, args);
    va_end(args);
    js_set_string(object, name, string);
}

void
js_set_int(json_object *object, const char *name, int64_t value)
{
    js_set(object, name, json_object_new_int64(value));
}

void
js_set_bool(json_object *object, const char *name, bool value)
{
    js_set(object, name, json_object_new_boolean(value));
}

void
js_unset(json_object *object, const char *name)
{
    if (js_object(object, "")) {
        json_object_object_del(object, name);
    }
}

void
js_append(json_object *array, json_object *value)
{
    if (!js_array(array, "")) {
        json_object_put(value);
    } else if (json_object_array_add(array, value) != 0) {
        mem_exhausted();
    }
}

void
js_append_string(json_object *array, const char *string)
{
    js_append(array, string ? json_object_new_string(string) : NULL);
}

json_object *
js_append_object(json_object *array)
{
    js_append(array, json_object_new_object());
    return js_at(array, js_length(array) - 1);
}

json_object *
js_from_strlist(const struct strlist *list)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < list->count; i++) {
        js_append_string(array, list->items[i]);
    }
    return array;
}

json_object *
js_ensure_object(json_object *object, const char *name)
{
    if (!js_object(js_field(object, name), "")) {
        js_set(object, name, json_object_new_object());
    }
    return js_field(object, name);
}

json_object *
js_ensure_array(json_object *object, const char *name)
{
    if (!js_array(js_field(object, name), "")) {
        js_set(object, name, json_object_new_array());
    }
    return js_field(object, name);
}

json_object *
js_copy(json_object *value)
{
    json_object *copy = NULL;
    if (value && json_object_deep_copy(value, &copy, NULL) != 0) {
        mem_exhausted();
    }
    return copy;
}

void
js_cleanup(json_object **value)
{
    json_object_put(*value);
}

void
js_destroy(void *value)
{
    json_object_put(value);
}
