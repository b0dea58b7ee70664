#include "istio/edit.h"

#include "k8s/util/text.h"

void
edit_changed(const struct edit *edit, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strlist_take(edit->changes, xvasprintf(format, args));
    va_end(args);
}

void
edit_refuse(const struct edit *edit, enum reason reason, const char *format, ...)
{
    if (edit->problems->count >= ROLLOUT_MAX_PROBLEMS) {
        return;
    }
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    problems_file(edit->problems, rollout_ref(edit->rollout), reason, "%s: %s", edit->target->key,
                  message);
}

bool
edit_is_elsewhere(const struct edit *edit)
{
    return !str_eq(edit->target->ns, edit->rollout->meta.ns);
}

const char *
edit_annotation(const struct edit *edit, const char *key)
{
    return js_string(js_field(js_object(edit->object, "metadata.annotations"), key), "");
}

void
edit_annotate(const struct edit *edit, const char *key, const char *value)
{
    if (str_eq(edit_annotation(edit, key), value)) {
        return;
    }
    json_object *metadata = js_ensure_object(edit->object, "metadata");
    json_object *annotations = js_ensure_object(metadata, "annotations");
    if (str_empty(value)) {
        js_unset(annotations, key);
    } else {
        js_set_string(annotations, key, value);
    }
    if (!json_object_object_length(annotations)) {
        js_unset(metadata, "annotations");
    }
    edit_changed(edit, "annotation %s %s", key, str_empty(value) ? "removed" : "set");
}
