#include "k8s/util/re2.h"

#include <string.h>

#include "k8s/util/text.h"
#include "tests/unit/harness.h"

TEST(re2_takes_its_own_dialect)
{
    static const char *const good[] = {
        "/v[0-9]+/.*",
        "\\d+\\W\\s",
        "(?i)abc",
        "(?i-s:a|b)*",
        "(?P<id>\\w+)",
        "a{2,5}?",
        "a{,5}",
        "a{",
        "{x}",
        "[]a]",
        "[^]]",
        "[a-]",
        "[\\d-z]",
        "[[:alpha:][:^digit:]]",
        "\\pL\\p{^Greek}",
        "\\Q(*\\E+",
        "\\x41\\x{10ffff}\\101\\0",
        "a||b",
        "()",
        "^*$",
        "\\A\\b\\z",
        "\\/\\_",
        "[é-ü]",
        "(a{10}){100}",
        "a]}",
    };
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        CHECK_STR(str_or(re2_check(good[i]), good[i]), good[i]);
    }
}

TEST(re2_says_what_is_wrong)
{
    static const char *const bad[][2] = {
        {"(a", "missing )"},
        {"a)", "unexpected )"},
        {"[a", "missing ]"},
        {"[]", "missing ]"},
        {"*a", "nothing to"},
        {"a|+", "nothing to"},
        {"(?i)*", "nothing to"},
        {"{2}", "nothing to"},
        {"a**", "of a repetition"},
        {"a++", "of a repetition"},
        {"a{2}{3}", "of a repetition"},
        {"a{3,2}", "count"},
        {"a{1001}", "1000"},
        {"(a{11}){100}", "1000"},
        {"(?=a)", "lookaround"},
        {"(?<!a)", "lookaround"},
        {"(?i-)", "(?"},
        {"(a)\\1", "backreferences"},
        {"a\\", "trailing"},
        {"\\Z", "escape"},
        {"[\\b]", "escape"},
        {"\\x4", "escape"},
        {"\\x{110000}", "escape"},
        {"[z-a]", "range"},
        {"[a-\\d]", "escape"},
        {"[[:word :]]", "class"},
        {"\\p{Elvish}", "Unicode"},
        {"\\p{L", "Unicode"},
        {"\\p", "Unicode"},
        {"(?P<a>x)(?P<a>y)", "name"},
        {"(?P<>x)", "name"},
        {"\xff", "UTF-8"},
        {"\xc3", "UTF-8"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK_HAS(str_or(re2_check(bad[i][0]), bad[i][0]), bad[i][1]);
    }
    char deep[4001] = "";
    memset(deep, '(', sizeof deep - 1);
    CHECK_HAS(re2_check(deep), "nest");
}
