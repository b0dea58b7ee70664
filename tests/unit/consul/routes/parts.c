/* The small modules: regular expressions, hostnames and weights. */
#include <string.h>

#include "consul/routes/weights.h"
#include "k8s/gateway/hostname.h"
#include "k8s/util/backoff.h"
#include "k8s/util/re2.h"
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

TEST(a_wildcard_stands_for_one_or_more_labels)
{
    CHECK_STR(hostname_intersect("*.a.io", "x.y.a.io"), "x.y.a.io");
    CHECK_STR(hostname_intersect("*.y.a.io", "*.a.io"), "*.y.a.io");
    CHECK_STR(hostname_intersect("a.io", HOSTNAME_ANY), "a.io");
    CHECK(!hostname_intersect("*.a.io", "a.io"));
    CHECK(!hostname_intersect("*.a.io", "xa.io"));
    CHECK(!hostname_intersect("*.a.io", "*.b.io"));

    AUTO_TEXT struct text chain = {0};
    for (char *name = xstrdup("x.a.io"); name; xreplace(&name, hostname_widen(name))) {
        text_format(&chain, "%s ", name);
    }
    CHECK_STR(text_cstr(&chain), "x.a.io *.a.io *.io * ");
}

TEST(hostnames_are_checked_as_consul_would)
{
    static const char *const bad[] = {"",      "*",     "*.", "a.*.io", "A.io",
                                      "a..io", "a.io.", "-a", "a:80"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK(!hostname_is_valid(bad[i]));
    }
    AUTO_FREE char *longest = xasprintf("*.%063d", 0);
    AUTO_FREE char *too_long = xasprintf("%064d.io", 0);
    CHECK(hostname_is_valid(longest) && !hostname_is_valid(too_long));

    AUTO_STRLIST struct strlist hosts = {0};
    hostname_spellings(longest, 80, &hosts);
    hostname_spellings(HOSTNAME_ANY, 80, &hosts);
    hostname_spellings("*.io", 80, &hosts);
    REQUIRE(hosts.count == 4);
    CHECK_STR(hosts.items[3], "*.io:80");
}

TEST(weights_go_by_largest_remainder)
{
    struct shares shares = {0};
    weights_add(&shares, "a", 1);
    weights_add(&shares, "none", 0);
    weights_add(&shares, "b", 1);
    weights_add(&shares, "B", 1);
    weights_apportion(&shares);
    CHECK_INT(shares.count, 2);
    CHECK_INT(shares.items[0].points, 3333);
    CHECK_INT(shares.items[1].points, 6667);
}

TEST(weights_always_add_up_and_starve_nobody)
{
    static const int64_t ceilings[] = {1, 3, 100, WEIGHT_MAX};
    struct rng rng = {1};
    for (int round = 0; round < 2000; round++) {
        struct shares shares = {.count = (size_t) rng_between(&rng, 1, 16)};
        int64_t total = 0, sum = 0;
        for (size_t i = 0; i < shares.count; i++) {
            total += shares.items[i].weight = rng_between(&rng, 1, ceilings[rng_next(&rng) % 4]);
        }
        REQUIRE(total > 0);
        weights_apportion(&shares);
        for (size_t i = 0; i < shares.count; i++) {
            int64_t off = shares.items[i].points - shares.items[i].weight * WEIGHT_POINTS / total;
            CHECK(shares.items[i].points > 0 && off <= 1 && off > -(int64_t) shares.count);
            sum += shares.items[i].points;
        }
        CHECK_INT(sum, WEIGHT_POINTS);
    }
}
