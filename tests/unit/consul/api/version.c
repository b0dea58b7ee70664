#include "consul/api/version.h"

#include "k8s/util/mem.h"
#include "tests/unit/harness.h"

static bool
supports(const char *text, enum consul_feature feature)
{
    struct consul_version version = {0};
    CHECK(consul_version_parse(text, &version));
    return consul_supports(version, feature);
}

TEST(versions_compare_by_number)
{
    CHECK(!supports("1.8.3", CONSUL_ROUTES) && supports("v1.8.4", CONSUL_ROUTES));
    CHECK(!supports("1.9.17", CONSUL_TRANSPARENT_PROXY));
    CHECK(supports("1.10", CONSUL_TRANSPARENT_PROXY));
    CHECK(supports("1.15.2+ent", CONSUL_PEERS) && supports("2.0.0-rc1", CONSUL_PEERS));
    CHECK(consul_supports((struct consul_version){0}, CONSUL_PEERS));
}

TEST(other_text_is_no_version)
{
    const char *bad[] = {"", "1", "1.", "1.8.", "latest", "1.8.7.1", " 1.8", NULL};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        struct consul_version version;
        CHECK(!consul_version_parse(bad[i], &version));
    }
}
