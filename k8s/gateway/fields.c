#include "k8s/gateway/fields.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define MOST_PROBLEMS 10

/* What may stand in a mapping, by the names of the last fields that lead to it; the first row that
 * fits counts.  As of Gateway API 1.6, with its experimental channel.  A mapping that has no row is
 * not looked into. */
static const struct {
    const char *ending;
    const char *fields;
} schema[] = {
    {"^", "apiVersion kind metadata spec status"},
    {"^.spec", "parentRefs hostnames rules useDefaultGateways"},
    {".parentRefs", "group kind namespace name sectionName port"},
    {".rules", "name matches filters backendRefs timeouts retry sessionPersistence"},
    {".matches", "path headers queryParams method"},
    {".matches.path", "type value"},
    {".headers", "type name value"},
    {".queryParams", "type name value"},
    {".backendRefs", "group kind namespace name port weight filters"},
    {".timeouts", "request backendRequest"},
    {".filters", "type requestHeaderModifier responseHeaderModifier requestMirror requestRedirect "
                 "urlRewrite cors externalAuth extensionRef"},
    {"HeaderModifier", "set add remove"},
    {".set", "name value"},
    {".add", "name value"},
    {".urlRewrite", "hostname path"},
    {".urlRewrite.path", "type replaceFullPath replacePrefixMatch"},
};

struct field_check {
    struct object_ref route;
    struct problems *problems;
    size_t count;
};

static void
refuse(struct field_check *check, const char *where, const char *name, const struct strlist *known)
{
    if (check->count++ >= MOST_PROBLEMS) {
        return;
    }
    const char *nearest = known->items[0];
    for (size_t i = 1; i < known->count; i++) {
        if (str_distance(name, known->items[i]) < str_distance(name, nearest)) {
            nearest = known->items[i];
        }
    }
    AUTO_FREE char *quoted = str_quote(name);
    AUTO_FREE char *all = strlist_join(known, ", ");
    bool near = str_distance(name, nearest) <= 3;
    problems_file(check->problems, check->route, REASON_UNKNOWN_FIELD,
                  "%s has no field %s; %s %s%s", str_or(str_after(where, "."), "an HTTPRoute"),
                  quoted, near ? "did you mean" : "it takes", near ? nearest : all,
                  near ? "?" : "");
}

/* 'path' is for the schema, and 'where', which has the indexes, for the message. */
static void
walk(struct field_check *check, json_object *value, const char *path, const char *where)
{
    JS_FOR_EACH (item, value) {
        AUTO_FREE char *place = xasprintf("%s[%zu]", where, item_index);
        walk(check, item, path, place);
    }

    AUTO_STRLIST struct strlist known = {0};
    for (size_t i = 0; !known.count && i < ARRAY_SIZE(schema); i++) {
        strlist_split(&known, str_ends(path, schema[i].ending) ? schema[i].fields : NULL, ' ');
    }
    JS_FOR_EACH_FIELD (field, known.count ? value : NULL) {
        AUTO_FREE char *inner = xasprintf("%s.%s", path, field.name);
        AUTO_FREE char *place = xasprintf("%s.%s", where, field.name);
        if (strlist_has(&known, field.name)) {
            walk(check, field.value, inner, place);
        } else {
            refuse(check, where, field.name, &known);
        }
    }
}

bool
httproute_check_fields(json_object *route, struct problems *problems)
{
    struct field_check check = {object_ref_from_json(route), problems, 0};
    walk(&check, route, "^", "");
    return !check.count;
}
