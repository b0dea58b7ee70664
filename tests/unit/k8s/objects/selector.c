#include "k8s/objects/selector.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define LABELS "{'pool':'edge','cores':'16','blank':'','in':'notin','a.io/zone':'z1'}"

/* "yes", "no" or the error.  Destroys the selector. */
static char *
verdict(struct selector *selector, char *error)
{
    AUTO_JSON json_object *json = test_json(LABELS);
    AUTO_STRMAP struct strmap labels = {0};
    strmap_from_json(&labels, json, NULL);
    char *result = selector ? xstrdup(selector_matches(selector, &labels) ? "yes" : "no") : error;
    selector_destroy(selector);
    return result;
}

static void
check_strings(const char *const cases[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *error = NULL;
        struct selector *selector = selector_parse(cases[i][0], &error);
        AUTO_FREE char *result = verdict(selector, error);
        AUTO_FREE char *got = xasprintf("%s -> %s", cases[i][0], result);
        AUTO_FREE char *want = xasprintf("%s -> %s", cases[i][0], cases[i][1]);
        CHECK_HAS(got, want);
    }
}

TEST(every_operator_matches)
{
    static const char *const cases[][2] = {
        {"", "yes"},
        {" \t", "yes"},
        {"pool=edge", "yes"},
        {"pool == edge", "yes"},
        {"pool=dmz", "no"},
        {"pool!=edge", "no"},
        {"spot!=x", "yes"},
        {"pool", "yes"},
        {"spot", "no"},
        {"!spot", "yes"},
        {"! pool", "no"},
        {"pool in (dmz, edge), !spot", "yes"},
        {"pool in(dmz)", "no"},
        {"pool notin (edge)", "no"},
        {"spot notin (a)", "yes"},
        {"cores>15", "yes"},
        {"cores>16", "no"},
        {"cores<017", "yes"},
        {"pool>0", "no"},
        {"spot<1", "no"},
        {"a.io/zone=z1", "yes"},
        {"pool,spot", "no"},
    };
    check_strings(cases, ARRAY_SIZE(cases));
}

TEST(empty_values_and_keywords_are_ordinary)
{
    static const char *const cases[][2] = {
        {"blank=", "yes"},          {"spot=", "no"},          {"blank=,pool", "yes"},
        {"blank in ()", "yes"},     {"blank in (a,)", "yes"}, {"blank in (,a)", "yes"},
        {"blank in (a,,b)", "yes"}, {"blank in (a,b)", "no"}, {"spot in ()", "no"},
        {"in in (notin)", "yes"},
    };
    check_strings(cases, ARRAY_SIZE(cases));
}

TEST(errors_name_the_cause)
{
    static const char *const cases[][2] = {
        {"pool in edge", "expected '(' and a list of values at column 9, but found \"edge\""},
        {"pool in (edge", "expected ',' or ')', but the selector ends"},
        {"pool in (a,,)", "expected a value at column 13"},
        {"pool edge", "expected one of =, ==, !=, in, notin, > and < at column 6"},
        {"pool=a b", "expected ',' or the end at column 8, but found \"b\""},
        {"!pool=a", "expected ',' or the end at column 6"},
        {"pool===a", "expected a value at column 7"},
        {"pool,", "expected a label key, but the selector ends"},
        {"=a", "expected a label key at column 1"},
        {"cores>many", "value \"many\" must be a whole number"},
        {"cores>-0", "value \"-0\" must be a whole number"},
        {"cores>9223372036854775808", "value \"9223372036854775808\" must be a whole"},
        {"pool=-a", "label value \"-a\" must be up to 63"},
        {"*", "label key \"*\" must be up to 63"},
        {"a/b/c", "label key \"a/b/c\" must be up to 63"},
        {"A.io/b", "label key \"A.io/b\" must have a lower-case DNS name"},
        {"a..io/b", "label key \"a..io/b\" must have a lower-case DNS name"},
    };
    check_strings(cases, ARRAY_SIZE(cases));
}

TEST(structured_selectors)
{
    static const char *const cases[][2] = {
        {"{}", "yes"},
        {"{'matchLabels':{'pool':'edge','blank':''}}", "yes"},
        {"{'matchLabels':{'pool':'dmz'}}", "no"},
        {"{'matchExpressions':[{'key':'pool','operator':'In','values':['a','edge']},"
         "{'key':'spot','operator':'DoesNotExist'},{'key':'cores','operator':'Exists'}]}",
         "yes"},
        {"{'matchLabels':{'pool':'edge'},"
         "'matchExpressions':[{'key':'cores','operator':'NotIn','values':['16']}]}",
         "no"},
        {"{'matchExpressions':[{'key':'a','operator':'Gt'}]}", "operator \"Gt\" must be In,"},
        {"{'matchExpressions':[{'key':'a','operator':'In'}]}", "\"In\" needs values"},
        {"{'matchExpressions':[{'key':'a','operator':'Exists','values':['b']}]}",
         "takes no values"},
        {"{'matchExpressions':[{'key':'a','operator':'NotIn','values':[1]}]}", "must be strings"},
        {"{'matchLabels':{'a':true}}", "key \"a\" must be a string"},
        {"{'matchLabels':['a']}", "a map matchLabels"},
        {"'pool=edge'", "expected an object"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON json_object *json = test_json(cases[i][0]);
        char *error = NULL;
        struct selector *selector = selector_from_json(json, &error);
        AUTO_FREE char *got = verdict(selector, error);
        CHECK_HAS(got, cases[i][1]);
    }
}

TEST(an_absent_selector_selects_nothing)
{
    char *error = NULL;
    struct selector *selector = selector_from_json(NULL, &error);
    CHECK(selector && !selector_matches(selector, NULL) && !selector_is_empty(selector));
    selector_destroy(selector);
}
