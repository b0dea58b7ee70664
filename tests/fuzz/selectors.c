/* Label selectors.  The input is a selector, a newline, and labels as in "a=1,b=2".  A selector
 * that starts with a brace is a LabelSelector in JSON. */
#include "k8s/objects/selector.h"
#include "tests/fuzz/fuzz.h"

enum verdict {
    INVALID,
    MATCHES,
    DIFFERS
};

static enum verdict
judge(struct selector *selector, char *error, const struct strmap *labels)
{
    HOLDS(!selector != !error);
    HOLDS(!error || fuzz_is_printable(error));
    enum verdict verdict = error ? INVALID : selector_matches(selector, labels) ? MATCHES : DIFFERS;
    HOLDS(!selector_is_empty(selector) || verdict == MATCHES);
    selector_destroy(selector);
    free(error);
    return verdict;
}

static enum verdict
judge_string(const char *string, const struct strmap *labels)
{
    char *error = NULL;
    struct selector *selector = selector_parse(string, &error);
    return judge(selector, error, labels);
}

/* A selector is the conjunction of its requirements, and blanks around those mean nothing. */
static void
check_string(const char *string, const struct strmap *labels)
{
    enum verdict whole = judge_string(string, labels);
    if (whole == INVALID) {
        return;
    }
    bool all_match = true, in_set = false;
    for (const char *start = string, *p = string;; p++) {
        in_set = *p == '(' || (in_set && *p != ')');
        if (!*p || (*p == ',' && !in_set)) {
            AUTO_FREE char *part = xasprintf(" %.*s\t", (int) (p - start), start);
            enum verdict verdict = judge_string(part, labels);
            HOLDS(verdict != INVALID);
            all_match &= verdict == MATCHES;
            start = p + 1;
        }
        if (!*p) {
            break;
        }
    }
    HOLDS(all_match == (whole == MATCHES));
}

static char *
spell_expression(json_object *expression)
{
    const char *key = js_string(expression, "key");
    AUTO_STRLIST struct strlist values = {0};
    js_strings(expression, "values", &values);
    if (!values.count) {
        return xasprintf("%s%s", js_is(expression, "operator", "Exists") ? "" : "!", key);
    }
    strlist_sort_unique(&values); /* The string form has trouble with commas at the end. */
    AUTO_FREE char *set = strlist_join(&values, ",");
    return xasprintf("%s %s (%s)", key, js_is(expression, "operator", "In") ? "in" : "notin", set);
}

/* The two forms of one selector agree. */
static void
check_structured(json_object *object, const struct strmap *labels)
{
    char *error = NULL;
    struct selector *selector = selector_from_json(object, &error);
    enum verdict verdict = judge(selector, error, labels);
    if (verdict == INVALID) {
        return;
    }
    AUTO_STRLIST struct strlist parts = {0};
    JS_FOR_EACH_FIELD (label, js_object(object, "matchLabels")) {
        strlist_take(&parts, xasprintf("%s=%s", label.name, js_string(label.value, "")));
    }
    JS_FOR_EACH (expression, js_array(object, "matchExpressions")) {
        strlist_take(&parts, spell_expression(expression));
    }
    AUTO_FREE char *string = strlist_join(&parts, ",");
    HOLDS(judge_string(string, labels) == verdict);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xmemdup0(data, size);
    char *rest = text;
    const char *selector = strsep(&rest, "\n");

    AUTO_STRLIST struct strlist pairs = {0};
    AUTO_STRMAP struct strmap labels = {0};
    strlist_split(&pairs, rest, ',');
    for (size_t i = 0; i < pairs.count; i++) {
        char *value = pairs.items[i];
        const char *key = strsep(&value, "=");
        strmap_set(&labels, key, str_or(value, ""));
    }

    AUTO_JSON json_object *object = fuzz_object((const uint8_t *) selector, strlen(selector));
    if (object) {
        check_structured(object, &labels);
    } else {
        check_string(selector, &labels);
    }
    return 0;
}
