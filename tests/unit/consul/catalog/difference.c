#include <string.h>

#include "tests/unit/consul/catalog/rig.h"
#include "tests/unit/harness.h"

#define EXPECT(wanted)                                                                             \
    do {                                                                                           \
        CHECK_INT(difference_of(&rig->comparison, "web").kind, wanted);                            \
        CHECK_INT(difference_visit(&rig->comparison, NULL, NULL), (wanted) != DIFFERENCE_NONE);    \
    } while (0)

TEST(each_way_in_which_the_catalog_can_lag)
{
    CATALOG_RIG;
    EXPECT(DIFFERENCE_NONE);
    rig_catalog_has(rig, WEB, SERF "," TTL("critical"));
    EXPECT(DIFFERENCE_HEALTH);
    rig_catalog_has(rig, WEB, SERF);
    EXPECT(DIFFERENCE_HEALTH);
    rig_catalog_has(rig, WEB_WITH(META_OF("u0")), TTL("passing"));
    EXPECT(DIFFERENCE_ELSEWHERE);
    rig_catalog_has(rig, WEB_WITH("'Address': '10.0.0.9'," META_OF("u1")), TTL("passing"));
    EXPECT(DIFFERENCE_ELSEWHERE);
    rig_catalog_has(rig, WEB_WITH("'Tags': ['v1']," META_OF("u1")), TTL("passing"));
    EXPECT(DIFFERENCE_DEFINITION);
    rig_catalog_has(rig, "", SERF);
    EXPECT(DIFFERENCE_MISSING);
    rig_catalog_has(rig, WEB, TTL("passing"));
    rig_agent_has(rig, "", "");
    EXPECT(DIFFERENCE_LEFTOVER);
}

TEST(what_is_not_ours_never_differs)
{
    CATALOG_RIG;
    rig_agent_has(rig, "{'ID': 'local', 'Service': 'db'}", "");
    rig_catalog_has(rig, WEB_WITH("'Meta': {}"), SERF);
    EXPECT(DIFFERENCE_NONE);

    rig_catalog_has(rig,
                    WEB_WITH("'Meta': {'synced-by': 'meshlet', 'k8s-namespace': 'shop',"
                             " 'pod-name': 'p'}"),
                    SERF);
    EXPECT(DIFFERENCE_LEFTOVER);
    rig->comparison.agent.yielding = true;
    EXPECT(DIFFERENCE_NONE);
}

TEST(an_instance_that_the_token_cannot_see_is_not_gone)
{
    CATALOG_RIG;
    rig_agent_has(rig, "", "");
    rig_catalog_has(rig, "", SERF);
    node_copy_settle(rig->copy, NULL, "api", true);
    CHECK_INT(dict_count(node_copy_vanished(rig->copy)), 1);

    node_copy_settle(rig->copy, NULL, "web", false);
    CHECK_INT(dict_count(node_copy_vanished(rig->copy)), 0);
    EXPECT(DIFFERENCE_NONE);
    rig_pod_is(rig, "u2", "");
    EXPECT(DIFFERENCE_LEFTOVER);
    node_copy_forget(rig->copy, "web");
    EXPECT(DIFFERENCE_NONE);

    rig_catalog_has(rig, WEB, SERF);
    rig_catalog_has(rig, "", SERF);
    node_copy_settle(rig->copy, NULL, "web", true);
    EXPECT(DIFFERENCE_NONE);
}

TEST(a_malformed_reply_changes_nothing)
{
    static const char *const replies[] = {
        "",
        "<html>",
        "7",
        "[7]",
        "[{}]",
        "[",
        "{\"Services\": 7}",
        "{\"Services\": [{\"ID\": \"\"}]}",
        "{\"Services\": [{\"ID\": \"new\"}",
        "{\"Services\": {\"web\": {\"ID\": \"web\"}}}",
    };
    CATALOG_RIG;
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        CHECK(!node_copy_take_checks(rig->copy, replies[i], strlen(replies[i])));
        CHECK(!node_copy_take_services(rig->copy, replies[i], strlen(replies[i]), true));
        EXPECT(DIFFERENCE_NONE);
    }
    CHECK(node_copy_take_services(rig->copy, "null\n", 5, false));
    EXPECT(DIFFERENCE_MISSING);
    CHECK_INT(dict_count(node_copy_vanished(rig->copy)), 0);
}
