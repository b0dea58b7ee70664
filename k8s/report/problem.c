#include "k8s/report/problem.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

struct object_ref
object_ref_from_json(json_object *object)
{
    return (struct object_ref){
        .api_version = js_string(object, "apiVersion"),
        .kind = js_string(object, "kind"),
        .ns = js_string(object, "metadata.namespace"),
        .name = js_string(object, "metadata.name"),
        .uid = js_string(object, "metadata.uid"),
    };
}

static void
problem_clear(struct problem *problem)
{
    const struct object_ref *ref = &problem->ref;
    const char *strings[] = {ref->api_version, ref->kind,       ref->ns,         ref->name,
                             ref->uid,         problem->object, problem->message};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        free((char *) strings[i]);
    }
}

void
problems_file(struct problems *problems, struct object_ref ref, enum reason reason,
              const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);

    AUTO_FREE char *object = xasprintf("%s/%s%s%s", str_or(ref.kind, "Object"), str_or(ref.ns, ""),
                                       str_empty(ref.ns) ? "" : "/", str_or(ref.name, ""));
    AUTO_FREE char *identity =
        xasprintf("%zu %s %d %s", strlen(object), object, (int) reason, message);
    if (dict_has(&problems->identities, identity)) {
        return;
    }
    dict_put(&problems->identities, identity, NULL);

    problems->items = xgrow(problems->items, problems->count, sizeof *problems->items);
    problems->items[problems->count++] = (struct problem){
        .ref.api_version = xstrdup_or_null(ref.api_version),
        .ref.kind = xstrdup_or_null(ref.kind),
        .ref.ns = xstrdup_or_null(str_or(ref.ns, NULL)),
        .ref.name = xstrdup_or_null(ref.name),
        .ref.uid = xstrdup_or_null(str_or(ref.uid, NULL)),
        .object = STEAL(object),
        .code = reason,
        .reason = reason_name(reason),
        .message = STEAL(message),
    };
}

void
problems_extend(struct problems *problems, const struct problems *more)
{
    for (size_t i = 0; more && i < more->count; i++) {
        const struct problem *problem = &more->items[i];
        problems_file(problems, problem->ref, problem->code, "%s", problem->message);
    }
}

json_object *
problems_to_json(const struct problems *problems)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; problems && i < problems->count; i++) {
        json_object *item = js_append_object(array);
        js_set_string(item, "object", problems->items[i].object);
        js_set_string(item, "reason", problems->items[i].reason);
        js_set_string(item, "message", problems->items[i].message);
    }
    return array;
}

void
problems_clear(struct problems *problems)
{
    for (size_t i = 0; i < problems->count; i++) {
        problem_clear(&problems->items[i]);
    }
    free(problems->items);
    dict_clear(&problems->identities, NULL);
    *problems = (struct problems){0};
}
