#include "consul/doctor/symptom.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define BECAUSE "; cause: "
#define UNKNOWN_ADVICE "Correct what the message names."

static struct symptom *
add(struct symptoms *symptoms, const char *object, const char *uid, const char *reason,
    const char *fact)
{
    AUTO_FREE char *pair = xasprintf("%s %s", object, reason);
    AUTO_FREE char *identity = xasprintf("%s %s %s", pair, str_or(uid, ""), fact);
    struct symptom *symptom = dict_get(&symptoms->items, identity);
    if (symptom) {
        return symptom;
    }
    const char *ns = strchr(object, '/'), *name = strrchr(object, '/');
    symptom = xmalloc(sizeof *symptom);
    *symptom = (struct symptom){
        .object = xstrdup(object),
        .reason = xstrdup(reason),
        .message = xstrdup(fact),
        .advice = xstrdup(str_or(reason_advice(reason_find(reason)), UNKNOWN_ADVICE)),
        .ns = ns != name ? xmemdup0(ns + 1, (size_t) (name - ns - 1)) : NULL,
    };
    dict_put(&symptoms->items, identity, symptom);
    if (!dict_has(&symptoms->reasons, pair)) {
        dict_put(&symptoms->reasons, pair, NULL);
    }
    return symptom;
}

struct symptom *
symptoms_add(struct symptoms *symptoms, struct object_ref ref, enum reason reason,
             const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *fact = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *object = xasprintf("%s/%s%s%s", ref.kind, str_or(ref.ns, ""),
                                       str_empty(ref.ns) ? "" : "/", ref.name);
    return add(symptoms, object, ref.uid, reason_name(reason), fact);
}

struct symptom *
symptoms_add_reported(struct symptoms *symptoms, const char *object, const char *reason,
                      const char *message)
{
    AUTO_FREE char *pair = xasprintf("%s %s", object, reason);
    enum reason code = reason_find(reason);
    if (dict_has(&symptoms->reasons, pair) || (code && reason_severity(code) == SEVERITY_INFO)) {
        return NULL;
    }
    return add(symptoms, object, NULL, reason, message);
}

void
symptom_blame(struct symptom *symptom, const char *cause, const char *advice)
{
    if (!strstr(symptom->message, BECAUSE)) {
        xreplace(&symptom->message, xasprintf("%s" BECAUSE "%s", symptom->message, cause));
        xreplace(&symptom->advice, xstrdup(str_or(advice, symptom->advice)));
    }
}

static void
symptom_destroy(void *value)
{
    struct symptom *symptom = value;
    free(symptom->object);
    free(symptom->reason);
    free(symptom->message);
    free(symptom->advice);
    free(symptom->ns);
    free(symptom->service);
    free(symptom);
}

void
symptoms_suspects(const struct symptoms *symptoms, struct strlist *namespaces)
{
    DICT_FOR_EACH (entry, &symptoms->items) {
        const struct symptom *symptom = entry->value;
        if (symptom->passing) {
            strlist_add(namespaces, symptom->ns);
        }
    }
    strlist_sort_unique(namespaces);
}

void
symptoms_confirm(struct symptoms *symptoms, const struct symptoms *later)
{
    DICT_FOR_EACH (entry, &symptoms->items) {
        struct symptom *symptom = entry->value;
        const struct symptom *again = dict_get(&later->items, entry->key);
        if (symptom->passing && again) {
            xreplace(&symptom->message, xstrdup(again->message));
            xreplace(&symptom->advice, xstrdup(again->advice));
        } else if (symptom->passing) {
            symptom_destroy(dict_remove(&symptoms->items, entry->key));
        }
    }
}

static int
compare_symptoms(const void *left, const void *right)
{
    const struct symptom *a = *(struct symptom *const *) left,
                         *b = *(struct symptom *const *) right;
    int order = (a->ns != NULL) - (b->ns != NULL);
    order = order ? order : strcmp(a->reason, b->reason);
    order = order ? order : strcmp(a->advice, b->advice);
    order = order ? order : strverscmp(a->object, b->object);
    return order ? order : strcmp(a->message, b->message);
}

json_object *
symptoms_to_json(const struct symptoms *symptoms)
{
    size_t count = 0;
    AUTO_FREE struct symptom **sorted = xcalloc(dict_count(&symptoms->items) + 1, sizeof(void *));
    DICT_FOR_EACH (entry, &symptoms->items) {
        sorted[count++] = entry->value;
    }
    qsort(sorted, count, sizeof(void *), compare_symptoms);

    json_object *array = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        json_object *item = js_append_object(array);
        js_set_string(item, "object", sorted[i]->object);
        js_set_string(item, "reason", sorted[i]->reason);
        js_set_string(item, "message", sorted[i]->message);
        js_set_string(item, "advice", sorted[i]->advice);
    }
    return array;
}

void
symptoms_clear(struct symptoms *symptoms)
{
    dict_clear(&symptoms->items, symptom_destroy);
    dict_clear(&symptoms->reasons, NULL);
}
