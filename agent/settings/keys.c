#include "agent/settings/keys.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define MASK "********"
#define NO_BREAK_SPACE "\xc2\xa0"
#define LONGEST_COMPARED 64

_Static_assert(sizeof(enum plain_mode) == sizeof(int), "choices are stored as int");

const struct key *
key_find(const char *name)
{
    for (size_t i = 0; name && i < n_keys; i++) {
        if (!strcasecmp(keys[i].name, name)) {
            return &keys[i];
        }
    }
    return NULL;
}

static const char *
leaf_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* The right key in the wrong section is as common a slip as a typing error, and so is a key cut
 * short. */
static size_t
distance_to(const struct key *key, const char *name)
{
    size_t whole = str_distance(name, key->name);
    size_t moved = str_distance(leaf_of(name), leaf_of(key->name)) + 2;
    return str_starts(key->name, name) ? MIN(whole, 2) : MIN(whole, moved);
}

char *
key_unknown(const char *name)
{
    AUTO_FREE char *lower = xmemdup0(name, strnlen(name, LONGEST_COMPARED));
    str_lower(lower);

    const struct key *nearest = &keys[0];
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < n_keys; i++) {
        size_t distance = distance_to(&keys[i], lower);
        if (distance < least) {
            least = distance;
            nearest = &keys[i];
        }
    }
    AUTO_FREE char *quoted = str_quote(name);
    return xasprintf("unknown key %s; the nearest is %s", quoted, nearest->name);
}

char *
key_variable(const struct key *key)
{
    char *variable = xasprintf("MESHLET_%s", key->name);
    for (char *p = variable; *p; p++) {
        *p = (char) (*p == '.' ? '_' : toupper((unsigned char) *p));
    }
    return variable;
}

/* All that could be a password goes, whatever characters it holds. */
static char *
mask_url(const char *url)
{
    const char *scheme_end = url + strspn(url, "abcdefghijklmnopqrstuvwxyz+-");
    const char *start = str_starts(scheme_end, "://") ? scheme_end + strlen("://") : url;
    const char *at = strrchr(start, '@');
    const char *query = strchr(start, '?');

    struct text text = {0};
    text_put(&text, url, (size_t) (start - url));
    if (at && query && query < at) {
        text_puts(&text, MASK);
        return text_steal(&text);
    }
    if (at) {
        const char *colon = memchr(start, ':', (size_t) (at - start));
        text_put(&text, start, colon ? (size_t) (colon + 1 - start) : 0);
        text_puts(&text, MASK);
        start = at;
    }
    text_put(&text, start, strcspn(start, "?"));
    text_puts(&text, query ? "?" MASK : "");
    return text_steal(&text);
}

char *
key_masked(const struct key *key, const char *value)
{
    if (key->secret == SECRET_IN_URL) {
        return mask_url(value);
    }
    return xstrdup(key->secret == SECRET_WHOLE && *value ? MASK : value);
}

/* Returns the place of 'word' among the comma-separated 'words', ignoring case, or -1. */
static int
word_index(const char *words, const char *word)
{
    AUTO_STRLIST struct strlist list = {0};
    strlist_split(&list, words, ',');
    for (size_t i = 0; i < list.count; i++) {
        if (!strcasecmp(list.items[i], word)) {
            return (int) i;
        }
    }
    return -1;
}

static const char *
normal_bool(const char *value)
{
    if (word_index("true,t,yes,y,on,1", value) >= 0) {
        return "true";
    }
    return word_index("false,f,no,n,off,0", value) >= 0 ? "false" : NULL;
}

/* Each parse_*() returns NULL, or what is wanted instead.  It may respell '*value'. */

static char *
parse_bool(char **value)
{
    const char *normal = normal_bool(*value);
    if (!normal) {
        return xstrdup("true or false");
    }
    xreplace(value, xstrdup(normal));
    return NULL;
}

static char *
parse_choice(const struct key *key, char **value)
{
    AUTO_STRLIST struct strlist choices = {0};
    strlist_split(&choices, key->choices, ',');

    int index = word_index(key->choices, *value);
    if (index < 0 && normal_bool(*value)) {
        index = word_index(key->choices, normal_bool(*value));
    }
    if (index < 0) {
        AUTO_FREE char *all = strlist_join(&choices, ", ");
        return xasprintf("one of %s", all);
    }
    xreplace(value, xstrdup(choices.items[index]));
    return NULL;
}

static char *
parse_duration(const struct key *key, const char *value)
{
    int64_t ms;
    if (!scalar_duration(value, &ms)) {
        return xstrdup(scalar_duration_wanted(value));
    }
    AUTO_FREE char *least = scalar_format_duration(key->min);
    return ms < key->min ? xasprintf("at least %s", least) : NULL;
}

static char *
parse_int(const struct key *key, const char *value)
{
    int64_t number;
    return scalar_int(value, key->min, key->max, &number)
               ? NULL
               : xasprintf("a whole number from %" PRId64 " to %" PRId64, key->min, key->max);
}

static char *
parse_list(const struct key *key, char **value)
{
    AUTO_STRLIST struct strlist items = {0};
    strlist_split(&items, *value, ',');
    for (size_t i = 0; key->check && i < items.count; i++) {
        if (key->check(items.items[i])) {
            return xstrdup(key->check(items.items[i]));
        }
    }
    xreplace(value, strlist_join(&items, ","));
    return NULL;
}

static char *
parse_value(const struct key *key, char **value)
{
    AUTO_TEXT struct text printable = {0};
    text_put_printable(&printable, *value);
    if (!str_eq(text_cstr(&printable), *value)) {
        return xstrdup("UTF-8 text without control characters");
    }

    struct consul_version version;
    switch (key->type) {
    case KEY_STRING:
        return key->check ? xstrdup_or_null(key->check(*value)) : NULL;
    case KEY_BOOL:
        return parse_bool(value);
    case KEY_INT:
        return parse_int(key, *value);
    case KEY_DURATION:
    case KEY_DURATION_TEXT:
        return parse_duration(key, *value);
    case KEY_CHOICE:
        return parse_choice(key, value);
    case KEY_LIST:
        return parse_list(key, value);
    case KEY_VERSION:
        return !**value || consul_version_parse(*value, &version)
                   ? NULL
                   : xstrdup("a version such as 1.8.7");
    }
    abort();
}

char *
key_tidy(const char *string)
{
    AUTO_TEXT struct text spaced = {0};
    for (const char *p = string; *p; p++) {
        bool unbreakable = str_starts(p, NO_BREAK_SPACE);
        text_put(&spaced, unbreakable || *p == '\t' ? " " : p, 1);
        p += unbreakable;
    }
    AUTO_FREE char *whole = text_steal(&spaced);
    return xstrdup(str_trim(whole));
}

char *
key_parse(const struct key *key, const char *value, char **normal)
{
    AUTO_FREE char *parsed = key_tidy(value);
    AUTO_FREE char *wanted = parse_value(key, &parsed);
    if (wanted && key->secret != SECRET_NONE) {
        return xasprintf("%s wants %s (its value may hold a secret, and is not shown)", key->name,
                         wanted);
    }
    if (wanted) {
        AUTO_FREE char *quoted = str_quote(parsed);
        return xasprintf("%s is %s, but wants %s", key->name, quoted, wanted);
    }
    *normal = STEAL(parsed);
    return NULL;
}

void
key_store(const struct key *key, const char *normal, struct settings *settings)
{
    void *member = (char *) settings + key->offset;
    int64_t number = 0;
    switch (key->type) {
    case KEY_STRING:
    case KEY_DURATION_TEXT:
        *(const char **) member = normal;
        break;
    case KEY_BOOL:
        *(bool *) member = str_eq(normal, "true");
        break;
    case KEY_INT:
        scalar_int(normal, key->min, key->max, &number);
        *(int *) member = (int) number;
        break;
    case KEY_DURATION:
        scalar_duration(normal, member);
        break;
    case KEY_CHOICE:
        *(int *) member = normal ? word_index(key->choices, normal) : 0;
        break;
    case KEY_LIST:
        strlist_clear(member);
        strlist_split(member, normal, ',');
        break;
    case KEY_VERSION:
        if (str_empty(normal) || !consul_version_parse(normal, member)) {
            *(struct consul_version *) member = (struct consul_version){0};
        }
        break;
    }
}

static void
describe_type(json_object *item, const struct key *key)
{
    static const char *const names[] = {
        [KEY_STRING] = "string",          [KEY_BOOL] = "bool",       [KEY_INT] = "int",
        [KEY_DURATION] = "duration",      [KEY_CHOICE] = "choice",   [KEY_LIST] = "list",
        [KEY_DURATION_TEXT] = "duration", [KEY_VERSION] = "version",
    };
    js_set_string(item, "type", names[key->type]);
    if (key->type == KEY_INT || key->type == KEY_DURATION || key->type == KEY_DURATION_TEXT) {
        js_set_int(item, "min", key->min);
    }
    if (key->type == KEY_INT) {
        js_set_int(item, "max", key->max);
    }
}

json_object *
keys_to_json(void)
{
    json_object *array = json_object_new_array();
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        AUTO_STRLIST struct strlist choices = {0};
        strlist_split(&choices, key->choices, ',');

        json_object *item = js_append_object(array);
        js_set_string(item, "key", key->name);
        js_set_string(item, "default", key->initial);
        js_set_string(item, "variable", key->variable);
        js_set_bool(item, "live", key->live);
        js_set(item, "choices", js_from_strlist(&choices));
        describe_type(item, key);
        js_set_string(item, "description", key->help);
    }
    return array;
}
