#include "tests/fuzz/fuzz.h"

#include <ctype.h>
#include <stdio.h>

void
fuzz_fail(const char *file, int line, const char *what, const char *a, const char *b)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n%s\n%s\n", file, line, what, a, b);
    abort();
}

void
fuzz_same_text(const char *file, int line, const char *a, const char *b)
{
    if (!str_eq(a, b)) {
        fuzz_fail(file, line, "these are the same", str_or(a, ""), str_or(b, ""));
    }
}

void
fuzz_same_json(const char *file, int line, json_object *a, json_object *b)
{
    if (!js_equal(a, b)) {
        fuzz_fail(file, line, "these are the same", js_dump(a), js_dump(b));
    }
}

json_object *
fuzz_object(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *value = js_parse((const char *) data, size, NULL);
    return js_object(value, "") ? STEAL(value) : NULL;
}

bool
fuzz_is_made_of(const char *string, const char *alphabet, size_t longest)
{
    return !str_empty(string) && !string[strspn(string, alphabet)] && strlen(string) <= longest;
}

/* The API server checks these too, and they end up in Consul's Meta. */
static bool
has_valid_fields(json_object *object)
{
    bool valid = strlen(str_or(js_string(object, "spec.nodeName"), "")) <= 253;
    JS_FOR_EACH (port, js_array(object, "spec.ports")) {
        valid &= fuzz_is_made_of(str_or(js_string(port, "name"), "unnamed"), FUZZ_LABEL, 63);
    }
    JS_FOR_EACH_FIELD (label, js_object(object, "metadata.labels")) {
        valid &= strlen(str_or(js_string(label.value, ""), "")) <= 63;
    }
    return valid;
}

static bool
has_valid_name(struct object_ref ref)
{
    bool cluster_scoped = str_eq(ref.kind, "Namespace") || str_eq(ref.kind, "GatewayClass") ||
                          str_eq(ref.kind, "ConsulName") || str_starts(ref.kind, "Node");
    return ref.kind && fuzz_is_made_of(ref.name, FUZZ_LABEL ".", 253) &&
           (cluster_scoped ? !ref.ns : fuzz_is_made_of(ref.ns, FUZZ_LABEL, 63)) &&
           (!str_eq(ref.kind, "Pod") || fuzz_is_made_of(ref.uid, FUZZ_LABEL, 36));
}

json_object *
fuzz_served(json_object *objects, bool backwards)
{
    AUTO_STRLIST struct strlist seen = {0};
    AUTO_JSON json_object *chosen = json_object_new_array();
    JS_FOR_EACH (object, objects) {
        struct object_ref ref = object_ref_from_json(object);
        if (has_valid_name(ref) && has_valid_fields(object)) {
            AUTO_FREE char *key = xasprintf("%s %s/%s", ref.kind, str_or(ref.ns, ""), ref.name);
            if (strlist_add_new(&seen, key)) {
                js_append(chosen, json_object_get(object));
            }
        }
    }
    json_object *served = json_object_new_array();
    for (size_t i = 0; i < seen.count; i++) {
        js_append(served, json_object_get(js_at(chosen, backwards ? seen.count - 1 - i : i)));
    }
    return served;
}

struct node_cache *
fuzz_cache(json_object *objects)
{
    struct node_cache *cache = node_cache_create();
    JS_FOR_EACH (object, objects) {
        node_cache_load(cache, object);
    }
    return cache;
}

const char *
fuzz_reply(json_object *body)
{
    return js_string(body, "") ? js_string(body, "") : js_dump(body);
}

bool
fuzz_is_printable(const char *string)
{
    AUTO_TEXT struct text printable = {0};
    text_put_printable(&printable, string);
    return str_eq(text_cstr(&printable), string);
}

void
fuzz_check_problems(const struct problems *problems)
{
    for (size_t i = 0; i < problems->count; i++) {
        const struct problem *problem = &problems->items[i];
        HOLDS(!str_empty(problem->ref.kind));
        HOLDS(isupper((unsigned char) *problem->reason) && !strchr(problem->reason, ' '));
        HOLDS(*problem->message);
    }
}

void
fuzz_check_explanation(json_object *explanation)
{
    HOLDS(!str_empty(js_string(explanation, "summary")));
    JS_FOR_EACH (step, js_array(explanation, "steps")) {
        HOLDS(!str_empty(js_string(step, "check")) && !str_empty(js_string(step, "detail")));
    }
}
