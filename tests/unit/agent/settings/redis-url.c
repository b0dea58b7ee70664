#include <string.h>

#include "agent/settings/redis-url.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

/* Returns the error, or the parts. */
static char *
parse(const char *text, const char *sentinels)
{
    AUTO_STRLIST struct strlist list = {0};
    strlist_split(&list, sentinels, ',');
    struct redis_url url;
    char *result = redis_url_parse(text, &list, &url);
    if (!result) {
        struct text parts = {0};
        AUTO_FREE char *server = redis_address_format(&url.server);
        text_format(&parts, "%s db=%d user=%s password=%s%s", server, url.db, str_or(url.user, "-"),
                    str_or(url.password, "-"), url.tls ? " tls" : "");
        for (size_t i = 0; i < url.n_sentinels; i++) {
            AUTO_FREE char *sentinel = redis_address_format(&url.sentinels[i]);
            text_format(&parts, " %s", sentinel);
        }
        result = text_steal(&parts);
    }
    redis_url_clear(&url);
    return result;
}

TEST(good_urls)
{
    static const char *const cases[][3] = {
        {"redis://cache", "", "cache:6379 db=0 user=- password=-"},
        {"redis://10.0.0.1:7000/", "", "10.0.0.1:7000 db=0 user=- password=-"},
        {"rediss://[fd00::1]:7000/12", "", "[fd00::1]:7000 db=12 user=- password=- tls"},
        {"redis://:pw@[::1]", "", "[::1]:6379 db=0 user=- password=pw"},
        {"redis://ops@cache", "", "cache:6379 db=0 user=ops password=-"},
        {"redis://o%3Aps:a%25%20b@cache/1", "", "cache:6379 db=1 user=o:ps password=a% b"},
        {"redis://ops:a/b@c:d?#@cache", "", "cache:6379 db=0 user=ops password=a/b@c:d?#"},
        {"unix:///run/redis@1.sock", "", "/run/redis@1.sock db=0 user=- password=-"},
        {"unix://ops:pw@/run/r.sock?db=2", "", "/run/r.sock db=2 user=ops password=pw"},
        {"redis://main", "a,[::1]:5000", "main:6379 db=0 user=- password=- a:26379 [::1]:5000"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *got = parse(cases[i][0], cases[i][1]);
        CHECK_STR(got, cases[i][2]);
    }
}

TEST(bad_urls_name_the_fault_and_never_the_password)
{
    static const char *const cases[][3] = {
        {"hunter2", "", "must start with redis://"},
        {"http://:hunter2@cache", "", "must start with redis://"},
        {"redis://", "", "needs a host"},
        {"redis://:hunter2@", "", "needs a host"},
        {"redis://:hunter2", "", "needs a host"},
        {"redis://ops:hunter2", "", "needs a port"},
        {"redis://cache:0", "", "needs a port"},
        {"redis://fd00::1", "", "needs a port"},
        {"redis://[hunter2]", "", "IPv6"},
        {"redis://[::1", "", "IPv6"},
        {"redis://[::1]x", "", "IPv6"},
        {"redis://cache/0?password=hunter2", "", "database number"},
        {"redis://cache/-1", "", "database number"},
        {"redis://:hunter2%@cache", "", "%25"},
        {"redis://:hunter2%00@cache", "", "bad escape"},
        {"unix://hunter2", "", "absolute path"},
        {"unix:///r.sock?password=hunter2", "", "?db=NUMBER"},
        {"unix:///r.sock", "a", "MASTER-NAME"},
        {"redis://main", "a,:hunter2@b", "item 2 of redis.sentinels"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *got = parse(cases[i][0], cases[i][1]);
        CHECK_HAS(got, cases[i][2]);
        CHECK(!strstr(got, "hunter2"));
    }
}
