#include "k8s/gateway/match.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "k8s/json/js.h"
#include "k8s/util/re2.h"
#include "k8s/util/text.h"

#define MAX_TESTS 64

bool
http_is_token(const char *string)
{
    for (const char *p = str_or(string, ""); *p; p++) {
        if (!isalnum((unsigned char) *p) && !strchr("!#$%&'*+-.^_`|~", *p)) {
            return false;
        }
    }
    return !str_empty(string);
}

bool
http_is_text(const char *string)
{
    for (const char *p = str_or(string, ""); *p; p++) {
        if (iscntrl((unsigned char) *p) && *p != '\t') {
            return false;
        }
    }
    return !str_empty(string);
}

static char *
fault(const char *what, const char *value, const char *why)
{
    AUTO_FREE char *quoted = str_quote(str_or(value, ""));
    return xasprintf("the %s %s %s", what, quoted, why);
}

static char *
check_regex(const char *pattern)
{
    const char *error = str_empty(pattern) ? "it is empty" : re2_check(pattern);
    AUTO_FREE char *why = error ? xasprintf("is not valid RE2: %s", error) : NULL;
    return why ? fault("regular expression", pattern, why) : NULL;
}

static char *
parse_path(struct match *match, json_object *path)
{
    const char *type = str_or(js_string(path, "type"), "PathPrefix");
    const char *value = js_get(path, "value") ? str_or(js_string(path, "value"), "") : "/";
    match->path = xstrdup(value);
    if (str_eq(type, "RegularExpression")) {
        match->type = PATH_REGEX;
        return check_regex(value);
    } else if (str_eq(type, "PathPrefix")) {
        match->type = PATH_PREFIX;
        for (size_t n = strlen(value); n && value[n - 1] == '/'; n--) {
            match->path[n - 1] = '\0';
        }
    } else if (!str_eq(type, "Exact")) {
        return fault("path type", type, "is not Exact, PathPrefix or RegularExpression");
    }
    if (value[0] != '/' || !http_is_text(value)) {
        return fault("path", value, "must start with / and hold no control character");
    }
    return NULL;
}

static char *
check_test(const char *what, const char *name, const char *type, const char *value)
{
    if (!http_is_token(name)) {
        return fault(what, name, "is not a valid name");
    } else if (str_eq(type, "RegularExpression")) {
        return check_regex(value);
    } else if (!str_eq(type, "Exact")) {
        return fault("match type", type, "is not Exact or RegularExpression");
    }
    return str_empty(value) ? fault(what, name, "needs a value") : NULL;
}

/* Of several tests on one name, only the first counts. */
static char *
parse_tests(struct match_tests *tests, json_object *array, const char *what,
            int (*compare_names)(const char *, const char *))
{
    if (js_length(array) > MAX_TESTS) {
        return xasprintf("a match may test at most %d %ss", MAX_TESTS, what);
    }
    JS_FOR_EACH (item, array) {
        const char *name = str_or(js_string(item, "name"), "");
        const char *type = str_or(js_string(item, "type"), "Exact");
        const char *value = js_string(item, "value");
        bool repeated = false;
        for (size_t i = 0; i < tests->count; i++) {
            repeated |= compare_names(tests->items[i].name, name) == 0;
        }
        if (repeated) {
            continue;
        }
        char *error = check_test(what, name, type, value);
        if (error) {
            return error;
        }
        tests->items = xgrow(tests->items, tests->count, sizeof *tests->items);
        tests->items[tests->count++] =
            (struct match_test){xstrdup(name), xstrdup(value), !str_eq(type, "Exact")};
    }
    return NULL;
}

static char *
parse_method(struct match *match, const char *method)
{
    static const char *const known[] = {"GET",     "HEAD",    "POST",  "PUT",  "DELETE",
                                        "CONNECT", "OPTIONS", "TRACE", "PATCH"};
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (str_eq(method, known[i])) {
            match->method = xstrdup(method);
        }
    }
    return method && !match->method ? fault("method", method, "is not an HTTP method") : NULL;
}

/* Their order does not count, nor the case of a header's name. */
static uint64_t
hash_tests(const struct match_tests *tests, bool are_headers)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < tests->count; i++) {
        const struct match_test *test = &tests->items[i];
        AUTO_FREE char *name = xstrdup(test->name);
        uint64_t hash = hash_string(HASH_BASIS + test->regex, are_headers ? str_lower(name) : name);
        sum += hash_string(hash, test->value);
    }
    return sum;
}

char *
match_parse(struct match *match, json_object *object)
{
    *match = (struct match){0};
    char *error = parse_path(match, js_object(object, "path"));
    if (!error) {
        error = parse_method(match, js_string(object, "method"));
    }
    if (!error) {
        error = parse_tests(&match->headers, js_array(object, "headers"), "header", strcasecmp);
    }
    if (!error) {
        error =
            parse_tests(&match->query, js_array(object, "queryParams"), "query parameter", strcmp);
    }
    uint64_t parts[] = {match->type, hash_tests(&match->headers, true),
                        hash_tests(&match->query, false)};
    match->hash = hash_string(hash_string(hash_bytes(HASH_BASIS, parts, sizeof parts), match->path),
                              str_or(match->method, ""));
    return error;
}

static void
clear_tests(struct match_tests *tests)
{
    for (size_t i = 0; i < tests->count; i++) {
        free(tests->items[i].name);
        free(tests->items[i].value);
    }
    free(tests->items);
}

void
match_clear(struct match *match)
{
    free(match->path);
    free(match->method);
    clear_tests(&match->headers);
    clear_tests(&match->query);
}

static int
more_first(size_t a, size_t b)
{
    return a > b ? -1 : a < b;
}

int
match_compare(const struct match *a, const struct match *b)
{
    /* The Gateway API leaves the place of regular expressions to us.  Behind "/" none could match.
     */
    int order = (int) match_takes_everything(a) - (int) match_takes_everything(b);
    order = order ? order : (int) a->type - (int) b->type;
    if (!order && a->type == PATH_PREFIX) {
        order = more_first(strlen(a->path), strlen(b->path));
    }
    order = order ? order : more_first(a->method != NULL, b->method != NULL);
    order = order ? order : more_first(a->headers.count, b->headers.count);
    return order ? order : more_first(a->query.count, b->query.count);
}

bool
match_takes_everything(const struct match *match)
{
    return match->type == PATH_PREFIX && !*match->path && !match->method && !match->headers.count &&
           !match->query.count;
}

/* How much of the pattern's start stands only for itself. */
static size_t
count_literal(const char *pattern)
{
    size_t length = strchr(pattern, '|') ? 0 : strcspn(pattern, "\\.+*?()[]{}^$");
    return length && pattern[length] && strchr("*?{", pattern[length]) ? length - 1 : length;
}

static bool
path_covers(const struct match *wide, const struct match *narrow)
{
    const char *path = narrow->path + (narrow->type == PATH_REGEX && narrow->path[0] == '^');
    size_t literal = narrow->type == PATH_REGEX ? count_literal(path) : strlen(path);
    bool is_whole = narrow->type != PATH_PREFIX && (!path[literal] || str_eq(path + literal, "$"));
    size_t length = strlen(wide->path);
    if (wide->type == PATH_REGEX) {
        return str_eq(wide->path, ".*") || str_eq(wide->path, "/.*") ||
               (narrow->type == PATH_REGEX && str_eq(wide->path, narrow->path));
    } else if (literal < length || strncmp(path, wide->path, length) != 0) {
        return false;
    } else if (wide->type == PATH_EXACT) {
        return is_whole && literal == length;
    }
    return !length ||
           (literal > length ? path[length] == '/' : is_whole || narrow->type == PATH_PREFIX);
}

static bool
tests_cover(const struct match_tests *wide, const struct match_tests *narrow,
            int (*compare_names)(const char *, const char *))
{
    for (size_t n = 0; n < wide->count; n++) {
        const struct match_test *a = &wide->items[n];
        bool found = false;
        for (size_t i = 0; !found && i < narrow->count; i++) {
            const struct match_test *b = &narrow->items[i];
            found = a->regex == b->regex && !compare_names(a->name, b->name) &&
                    str_eq(a->value, b->value);
        }
        if (!found) {
            return false;
        }
    }
    return true;
}

bool
match_covers(const struct match *wide, const struct match *narrow)
{
    return (!wide->method || str_eq(wide->method, narrow->method)) && path_covers(wide, narrow) &&
           tests_cover(&wide->headers, &narrow->headers, strcasecmp) &&
           tests_cover(&wide->query, &narrow->query, strcmp);
}

static void
describe_tests(struct text *text, const char *what, const struct match_tests *tests)
{
    for (size_t i = 0; i < tests->count; i++) {
        const struct match_test *test = &tests->items[i];
        text_format(text, ", %s %s%s%s", what, test->name, test->regex ? "~" : "=", test->value);
    }
}

char *
match_describe(const struct match *match)
{
    static const char *const types[] = {"path", "prefix", "regex"};
    struct text text = {0};
    text_format(&text, "%s%s%s %s", str_or(match->method, ""), match->method ? " " : "",
                types[match->type], str_or(match->path, "/"));
    describe_tests(&text, "header", &match->headers);
    describe_tests(&text, "query", &match->query);
    return text_steal(&text);
}
