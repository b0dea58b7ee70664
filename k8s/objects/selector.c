#include "k8s/objects/selector.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define BLANKS " \t\r\n"
#define SYMBOLS "=!(),<>"
#define MAX_NAME 63
#define MAX_PREFIX 253

enum test {
    TEST_IN,
    TEST_NOT_IN,
    TEST_EXISTS,
    TEST_ABSENT,
    TEST_GREATER,
    TEST_LESS
};

struct requirement {
    char *key;
    enum test test;
    struct strlist values;
    int64_t bound;
};

struct selector {
    struct requirement *items;
    size_t count;
    bool nothing;
};

void
selector_destroy(struct selector *selector)
{
    if (selector) {
        for (size_t i = 0; i < selector->count; i++) {
            free(selector->items[i].key);
            strlist_clear(&selector->items[i].values);
        }
        free(selector->items);
        free(selector);
    }
}

static struct requirement *
add_requirement(struct selector *selector, const char *key, enum test test)
{
    selector->items = xgrow(selector->items, selector->count, sizeof *selector->items);
    struct requirement *added = &selector->items[selector->count++];
    added->key = xstrdup(key);
    added->test = test;
    return added;
}

/* Matching. */

static bool
is_met(const struct requirement *requirement, const char *value)
{
    int64_t number;
    switch (requirement->test) {
    case TEST_IN:
        return value && strlist_has(&requirement->values, value);
    case TEST_NOT_IN:
        return !value || !strlist_has(&requirement->values, value);
    case TEST_EXISTS:
        return value != NULL;
    case TEST_ABSENT:
        return value == NULL;
    case TEST_GREATER:
        return scalar_int(value, INT64_MIN, INT64_MAX, &number) && number > requirement->bound;
    case TEST_LESS:
        return scalar_int(value, INT64_MIN, INT64_MAX, &number) && number < requirement->bound;
    }
    return false;
}

bool
selector_matches(const struct selector *selector, const struct strmap *labels)
{
    if (!selector || selector->nothing) {
        return false;
    }
    for (size_t i = 0; i < selector->count; i++) {
        if (!is_met(&selector->items[i], strmap_get(labels, selector->items[i].key))) {
            return false;
        }
    }
    return true;
}

bool
selector_is_empty(const struct selector *selector)
{
    return selector && !selector->nothing && !selector->count;
}

/* Validation.  From here on, a function that returns a string returns NULL or a complaint. */

static char *
complain(const char *what, const char *value, const char *why)
{
    AUTO_FREE char *quoted = str_quote(value);
    return xasprintf("%s %s %s", what, quoted, why);
}

static bool
is_name(const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < length; i++) {
        bool inner = i > 0 && i < length - 1;
        if (!isalnum((unsigned char) name[i]) && !(inner && strchr("-_.", name[i]))) {
            return false;
        }
    }
    return length > 0 && length <= MAX_NAME;
}

static bool
is_subdomain(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        bool inner = i > 0 && i < length - 1 && name[i - 1] != '.' && name[i + 1] != '.';
        bool plain = islower((unsigned char) name[i]) || isdigit((unsigned char) name[i]);
        if (!plain && !(inner && strchr("-.", name[i]))) {
            return false;
        }
    }
    return length > 0 && length <= MAX_PREFIX;
}

#define NAME_RULE "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"

static char *
check_key(const char *key)
{
    const char *slash = strchr(key, '/');
    if (slash && !is_subdomain(key, (size_t) (slash - key))) {
        return complain("label key", key, "must have a lower-case DNS name before its '/'");
    }
    return is_name(slash ? slash + 1 : key) ? NULL
                                            : complain("label key", key, "must be " NAME_RULE);
}

static char *
check_requirement(struct requirement *requirement)
{
    bool numeric = requirement->test == TEST_GREATER || requirement->test == TEST_LESS;
    for (size_t i = 0; i < requirement->values.count; i++) {
        const char *value = requirement->values.items[i];
        if (numeric && (*value == '-' || !scalar_int(value, 0, INT64_MAX, &requirement->bound))) {
            return complain("value", value, "must be a whole number, 0 or more, for '>' and '<'");
        }
        if (*value && !is_name(value)) {
            return complain("label value", value, "must be " NAME_RULE);
        }
    }
    return check_key(requirement->key);
}

static struct selector *
conclude(struct selector *selector, char *complaint, char **error)
{
    for (size_t i = 0; !complaint && i < selector->count; i++) {
        complaint = check_requirement(&selector->items[i]);
    }
    if (complaint) {
        selector_destroy(selector);
        *error = complaint;
        return NULL;
    }
    return selector;
}

/* The string form.  "in" and "notin" are keywords only where an operator is due. */

struct lexer {
    const char *source;
    const char *at; /* Where 'token' starts. */
    char *token;    /* "" at the end. */
};

static void
advance(struct lexer *lexer)
{
    const char *p = lexer->at + (lexer->token ? strlen(lexer->token) : 0);
    p += strspn(p, BLANKS);
    size_t length = strcspn(p, BLANKS SYMBOLS);
    if (!length && *p) {
        length = str_starts(p, "==") || str_starts(p, "!=") ? 2 : 1;
    }
    lexer->at = p;
    xreplace(&lexer->token, xmemdup0(p, length));
}

static bool
take(struct lexer *lexer, const char *token)
{
    bool found = str_eq(lexer->token, token);
    if (found) {
        advance(lexer);
    }
    return found;
}

static bool
at_word(const struct lexer *lexer)
{
    return *lexer->token && !strchr(SYMBOLS, *lexer->token);
}

static bool
at_requirement_end(const struct lexer *lexer)
{
    return !*lexer->token || *lexer->token == ',';
}

static char *
expected(const struct lexer *lexer, const char *wanted)
{
    if (!*lexer->token) {
        return xasprintf("expected %s, but the selector ends", wanted);
    }
    AUTO_FREE char *found = str_quote(lexer->token);
    return xasprintf("expected %s at column %td, but found %s", wanted,
                     lexer->at - lexer->source + 1, found);
}

/* Takes a word, or else nothing, which is the empty value. */
static void
take_value(struct lexer *lexer, struct strlist *values)
{
    strlist_add(values, at_word(lexer) ? lexer->token : "");
    if (at_word(lexer)) {
        advance(lexer);
    }
}

static char *
parse_set(struct lexer *lexer, struct strlist *values)
{
    if (!take(lexer, "(")) {
        return expected(lexer, "'(' and a list of values");
    }
    take_value(lexer, values);
    size_t trailing_commas = 0;
    while (take(lexer, ",")) {
        trailing_commas = at_word(lexer) ? 0 : trailing_commas + 1;
        take_value(lexer, values);
    }

    /* Kubernetes reads commas in pairs, and wants something after a pair. */
    if (trailing_commas && trailing_commas % 2 == 0) {
        return expected(lexer, "a value");
    }
    return take(lexer, ")") ? NULL : expected(lexer, "',' or ')'");
}

static char *
parse_requirement(struct lexer *lexer, struct selector *selector)
{
    static const struct {
        const char *token;
        enum test test;
        bool set;
    } operators[] = {
        {"=", TEST_IN, false},        {"==", TEST_IN, false},  {"!=", TEST_NOT_IN, false},
        {">", TEST_GREATER, false},   {"<", TEST_LESS, false}, {"in", TEST_IN, true},
        {"notin", TEST_NOT_IN, true},
    };

    bool negated = take(lexer, "!");
    if (!at_word(lexer)) {
        return expected(lexer, "a label key");
    }
    struct requirement *requirement =
        add_requirement(selector, lexer->token, negated ? TEST_ABSENT : TEST_EXISTS);
    advance(lexer);
    if (negated || at_requirement_end(lexer)) {
        return NULL;
    }

    for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
        if (take(lexer, operators[i].token)) {
            requirement->test = operators[i].test;
            if (operators[i].set) {
                return parse_set(lexer, &requirement->values);
            }
            if (!at_word(lexer) && !at_requirement_end(lexer)) {
                return expected(lexer, "a value");
            }
            take_value(lexer, &requirement->values);
            return NULL;
        }
    }
    return expected(lexer, "one of =, ==, !=, in, notin, > and <");
}

struct selector *
selector_parse(const char *string, char **error)
{
    struct selector *selector = xcalloc(1, sizeof *selector);
    struct lexer lexer = {.source = str_or(string, ""), .at = str_or(string, "")};
    char *complaint = NULL;

    advance(&lexer);
    if (*lexer.token) {
        do {
            complaint = parse_requirement(&lexer, selector);
        } while (!complaint && take(&lexer, ","));
    }
    if (!complaint && *lexer.token) {
        complaint = expected(&lexer, "',' or the end");
    }
    free(lexer.token);
    return conclude(selector, complaint, error);
}

/* The structured form.  A part of the wrong type is an error: ignoring it would select more. */

static char *
read_expression(struct selector *selector, json_object *expression)
{
    static const char *const names[] = {[TEST_IN] = "In",
                                        [TEST_NOT_IN] = "NotIn",
                                        [TEST_EXISTS] = "Exists",
                                        [TEST_ABSENT] = "DoesNotExist"};

    const char *key = str_or(js_string(expression, "key"), "");
    const char *name = str_or(js_string(expression, "operator"), "");
    for (enum test test = TEST_IN; test <= TEST_ABSENT; test++) {
        if (str_eq(name, names[test])) {
            struct strlist *values = &add_requirement(selector, key, test)->values;
            js_strings(expression, "values", values);
            if (values->count != js_length(js_array(expression, "values"))) {
                return complain("the values for key", key, "must be strings");
            }
            if (test == TEST_IN || test == TEST_NOT_IN) {
                return values->count ? NULL : complain("operator", name, "needs values");
            }
            return values->count ? complain("operator", name, "takes no values") : NULL;
        }
    }
    return complain("operator", name, "must be In, NotIn, Exists or DoesNotExist");
}

static char *
read_label_selector(struct selector *selector, json_object *object)
{
    json_object *labels = js_object(object, "matchLabels");
    json_object *expressions = js_array(object, "matchExpressions");
    if (object != js_object(object, "") || labels != js_get(object, "matchLabels") ||
        expressions != js_get(object, "matchExpressions")) {
        return xstrdup("expected an object with a map matchLabels and a list matchExpressions");
    }

    JS_FOR_EACH_FIELD (label, labels) {
        const char *value = js_string(label.value, "");
        if (!value) {
            return complain("the value for key", label.name, "must be a string");
        }
        strlist_add(&add_requirement(selector, label.name, TEST_IN)->values, value);
    }
    JS_FOR_EACH (expression, expressions) {
        char *complaint = read_expression(selector, expression);
        if (complaint) {
            return complaint;
        }
    }
    return NULL;
}

struct selector *
selector_from_json(json_object *object, char **error)
{
    struct selector *selector = xcalloc(1, sizeof *selector);
    selector->nothing = !object;
    return conclude(selector, read_label_selector(selector, object), error);
}
