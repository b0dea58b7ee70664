#include "k8s/yaml/yaml.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/yaml/decode.h"
#include "k8s/yaml/tokens.h"

/* What aliases may add to a whole text, beyond a share of its length: the limits on one value do
 * not stop many documents from each expanding up to them.  A value costs about its memory. */
#define EXPANSION_ALLOWED ((size_t) 32 << 20)
#define EXPANSION_PER_BYTE 8
#define SCALAR_COST 64
#define CONTAINER_COST 512

/* Each takes a moment however small it is. */
#define MAX_DELIVERIES 200000

struct usage {
    size_t tokens;
    size_t bytes, containers, depth;
    bool aliased;
};

struct yaml_reader {
    const struct yaml_handler *handler;
    struct yaml_fault *fault;
    struct tokens *tokens;
    struct token token; /* The current one. */
    struct usage usage; /* Of the current document or item. */
    size_t expansion_left;
    size_t deliveries;
};

/* Where a value stands. */
struct place {
    const char *parent, *key;
    bool is_root;
    bool has_items;
};

static bool read_value(struct yaml_reader *, struct place, json_object **);

/* Each of 'words' is followed by a space. */
static bool
is_one_of(const char *text, const char *words)
{
    size_t length = strlen(text);
    for (const char *p = words; *p; p += strcspn(p, " ") + 1) {
        if (strcspn(p, " ") == length && memcmp(p, text, length) == 0) {
            return true;
        }
    }
    return false;
}

/* As Go reads them: 0x1f, 0o17 and 017, 1_000, 1.5e3. */
static json_object *
parse_number(const char *text)
{
    char digits[64], *end;
    size_t n = 0;
    if (!strchr("+-.0123456789", *text) || strlen(text) >= sizeof digits) {
        return NULL;
    }
    for (const char *p = text; *p; p++) {
        if (*p != '_' && !(*p == 'o' && p == text + 1 && *text == '0')) {
            digits[n++] = *p;
        }
    }
    digits[n] = '\0';

    errno = 0;
    long long integer = strtoll(digits, &end, 0);
    if (!*end && !errno) {
        return json_object_new_int64(integer);
    }
    double real = strtod(digits, &end);
    if (*end || digits[strspn(digits, "+-.0123456789eE")] || !isfinite(real)) {
        return NULL;
    }
    AUTO_FREE char *shortest = xasprintf("%.15g", real);
    return strtod(shortest, NULL) == real ? json_object_new_double_s(real, shortest)
                                          : json_object_new_double(real);
}

/* Kubernetes reads YAML 1.1, in which "yes" and "on" are true. */
static json_object *
parse_typed(const char *text)
{
    if (is_one_of(text, "true True TRUE yes Yes YES on On ON y Y ")) {
        return json_object_new_boolean(true);
    }
    if (is_one_of(text, "false False FALSE no No NO off Off OFF n N ")) {
        return json_object_new_boolean(false);
    }
    return parse_number(text);
}

static json_object *
make_scalar(const struct yaml_reader *reader, struct place place)
{
    const struct token *token = &reader->token;
    json_object *value = NULL;
    if (token->kind == TOKEN_PLAIN) {
        if (!token->length || is_one_of(token->text, "~ null Null NULL ")) {
            return NULL;
        }
        value = parse_typed(token->text);
    }
    if (value && reader->handler->is_text && reader->handler->is_text(place.parent, place.key)) {
        json_object_put(STEAL(value));
    }
    return value ? value : json_object_new_string_len(token->text, (int) token->length);
}

static bool
fail_limit(struct yaml_reader *reader, const char *before, size_t limit, const char *after)
{
    return yaml_fail(reader->fault, reader->token.line, "%sthe value %s %zu %s",
                     reader->usage.aliased ? "with its aliases expanded, " : "", before, limit,
                     after);
}

/* Counts the current token against the limits. */
static bool
charge(struct yaml_reader *reader)
{
    const struct token *token = &reader->token;
    struct usage *usage = &reader->usage;
    bool container = token->kind == TOKEN_MAPPING || token->kind == TOKEN_SEQUENCE;
    usage->aliased |= token->aliased;
    if ((usage->bytes += token->length + 1) > JS_MAX_BYTES) {
        return fail_limit(reader, "is larger than", JS_MAX_BYTES >> 20, "MiB");
    }
    if (container && ++usage->containers > JS_MAX_CONTAINERS) {
        return fail_limit(reader, "has more than", JS_MAX_CONTAINERS, "objects and arrays");
    }
    if (++usage->tokens > 2 * JS_MAX_VALUES) { /* A field's name is a token too. */
        return fail_limit(reader, "has more than", JS_MAX_VALUES, "values");
    }
    if (container && usage->depth >= JS_MAX_DEPTH) {
        return fail_limit(reader, "is nested more than", JS_MAX_DEPTH, "deep");
    }
    size_t cost = !token->aliased ? 0 : container ? CONTAINER_COST : SCALAR_COST + token->length;
    if (cost > reader->expansion_left) {
        return yaml_fail(reader->fault, token->line,
                         "aliases expand to many times the size of the text");
    }
    reader->expansion_left -= cost;
    return true;
}

static bool
advance(struct yaml_reader *reader)
{
    return tokens_next(reader->tokens, &reader->token);
}

/* Reads the current value under fresh limits, and hands it on. */
static bool
deliver(struct yaml_reader *reader, struct place place,
        char *(*take)(void *, json_object *, size_t))
{
    struct usage outer = reader->usage;
    size_t line = reader->token.line;
    AUTO_JSON json_object *value = NULL;
    if (++reader->deliveries > MAX_DELIVERIES) {
        return yaml_fail(reader->fault, line, "there are more than %d documents and list items",
                         MAX_DELIVERIES);
    }
    reader->usage = (struct usage){0};
    if (!read_value(reader, place, &value)) {
        return false;
    }
    reader->usage = outer;
    AUTO_FREE char *cause = value ? take(reader->handler->aux, value, line) : NULL;
    return !cause || yaml_fail(reader->fault, line, "%s", cause);
}

static bool
read_sequence(struct yaml_reader *reader, struct place place, json_object *array)
{
    bool streamed = reader->handler->item && (place.is_root || place.has_items);
    while (advance(reader) && reader->token.kind != TOKEN_END) {
        if (streamed) {
            if (!deliver(reader, (struct place){0}, reader->handler->item)) {
                return false;
            }
            continue;
        }
        AUTO_JSON json_object *item = NULL;
        if (!read_value(reader, (struct place){.parent = place.parent, .key = place.key}, &item)) {
            return false;
        }
        js_append(array, STEAL(item));
    }
    return !reader->fault->cause;
}

static void
add_missing(json_object *object, json_object *from)
{
    JS_FOR_EACH_FIELD (field, from) {
        if (!json_object_object_get_ex(object, field.name, NULL)) {
            js_set(object, field.name, json_object_get(field.value));
        }
    }
}

/* Adds to 'merged' the value of a "<<" key: a mapping, or several of which the first wins. */
static bool
read_merge(struct yaml_reader *reader, struct place place, json_object *merged)
{
    size_t line = reader->token.line;
    AUTO_JSON json_object *value = NULL;
    if (!read_value(reader, (struct place){.parent = place.parent, .key = place.key}, &value)) {
        return false;
    }
    bool several = js_array(value, "") != NULL;
    for (size_t i = 0; i < (several ? js_length(value) : 1); i++) {
        json_object *source = js_object(several ? js_at(value, i) : value, "");
        if (!source) {
            return yaml_fail(reader->fault, line, "\"<<\" takes a mapping, or a list of mappings");
        }
        add_missing(merged, source);
    }
    return true;
}

static bool
read_pair(struct yaml_reader *reader, struct place place, json_object *object, json_object **merged)
{
    const struct token *token = &reader->token;
    if (!token->text) {
        return yaml_fail(reader->fault, token->line,
                         "a key must be text, not a mapping or a list; if {{ ... }} is a "
                         "template, render it first");
    }
    AUTO_FREE char *key = xstrdup(token->text);
    if (token->kind == TOKEN_PLAIN && str_eq(key, "<<")) {
        *merged = *merged ? *merged : json_object_new_object();
        return advance(reader) && read_merge(reader, place, *merged);
    }
    if (json_object_object_get_ex(object, key, NULL)) {
        AUTO_FREE char *quoted = str_quote(key);
        bool new_object = place.is_root && (str_eq(key, "apiVersion") || str_eq(key, "kind"));
        if (!reader->handler->warn || new_object) {
            return yaml_fail(reader->fault, token->line, "the key %s is repeated%s", quoted,
                             place.is_root ? "; is a --- missing between two documents?" : "");
        }
        AUTO_FREE char *what = xasprintf("the key %s is repeated; the last one counts", quoted);
        reader->handler->warn(reader->handler->aux, token->line, what);
    }

    AUTO_JSON json_object *value = NULL;
    struct place inner = {place.key, key, .has_items = place.is_root && str_eq(key, "items")};
    if (!charge(reader) || !advance(reader) || !read_value(reader, inner, &value)) {
        return false;
    }
    js_set(object, key, STEAL(value));
    return true;
}

static bool
read_mapping(struct yaml_reader *reader, struct place place, json_object *object)
{
    AUTO_JSON json_object *merged = NULL;
    while (advance(reader) && reader->token.kind != TOKEN_END) {
        if (!read_pair(reader, place, object, &merged)) {
            return false;
        }
    }
    add_missing(object, merged);
    return !reader->fault->cause;
}

/* Reads the value that starts at the current token.  The caller owns '*value' even on failure. */
static bool
read_value(struct yaml_reader *reader, struct place place, json_object **value)
{
    if (!charge(reader)) {
        return false;
    }
    if (reader->token.text) {
        *value = make_scalar(reader, place);
        return true;
    }
    bool mapping = reader->token.kind == TOKEN_MAPPING;
    *value = mapping ? json_object_new_object() : json_object_new_array();
    reader->usage.depth++;
    bool ok = mapping ? read_mapping(reader, place, *value) : read_sequence(reader, place, *value);
    reader->usage.depth--;
    return ok;
}

static bool
read_stream(struct yaml_reader *reader, const struct text *text, size_t first_line)
{
    reader->tokens = tokens_create(text_cstr(text), text->length, first_line, reader->fault);
    bool ok = true;
    while (ok && advance(reader) && reader->token.kind == TOKEN_DOCUMENT) {
        ok = advance(reader) &&
             deliver(reader, (struct place){.is_root = true}, reader->handler->document);
    }
    tokens_destroy(STEAL(reader->tokens));
    return !reader->fault->cause;
}

bool
yaml_read(const char *text, size_t length, const struct yaml_handler *handler,
          struct yaml_fault *fault)
{
    *fault = (struct yaml_fault){0};
    AUTO_TEXT struct text decoded = {0};
    if (!yaml_decode(text, length, &decoded, fault)) {
        return false;
    }
    struct yaml_reader reader = {handler, fault,
                                 .expansion_left = EXPANSION_ALLOWED + EXPANSION_PER_BYTE * length};
    if (!yaml_is_json(decoded.data, decoded.length)) {
        return read_stream(&reader, &decoded, 1);
    }

    for (size_t at = 0, line = 1; at < decoded.length;) {
        AUTO_TEXT struct text value = {0};
        at += yaml_next_json(decoded.data + at, decoded.length - at, &value);
        if (!read_stream(&reader, &value, line)) {
            return false;
        }
        line += yaml_count_lines(value.data, value.length);
    }
    return true;
}

static char *
take_only(void *aux, json_object *document, size_t line UNUSED)
{
    json_object **result = aux;
    if (*result) {
        return xstrdup("a second document starts here, and only one is wanted");
    }
    *result = json_object_get(document);
    return NULL;
}

json_object *
yaml_to_json_with(const char *text, size_t length, yaml_is_text_fn *is_text, char **error)
{
    AUTO_JSON json_object *result = NULL;
    struct yaml_handler handler = {.document = take_only, .is_text = is_text, .aux = &result};
    struct yaml_fault fault = {0};
    if (length > JS_MAX_BYTES) {
        yaml_fail(&fault, 1, "the text is larger than %zu MiB", JS_MAX_BYTES >> 20);
    } else if (yaml_read(text, length, &handler, &fault)) {
        return STEAL(result);
    }
    *error = xasprintf("line %zu: %s", fault.line, fault.cause);
    free(fault.cause);
    return NULL;
}

json_object *
yaml_to_json(const char *text, size_t length, char **error)
{
    AUTO_FREE char *why = NULL;
    json_object *result = yaml_to_json_with(text, length, NULL, &why);
    if (!result && error) {
        *error = why ? STEAL(why) : xstrdup("line 1: the text is empty");
    }
    return result;
}
