#include "k8s/gateway/hostname.h"

#include "k8s/util/text.h"
#include "tests/unit/harness.h"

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
}
