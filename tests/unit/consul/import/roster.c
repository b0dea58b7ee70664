#include "consul/import/roster.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

static bool
read_roster(struct roster *roster, const char *text)
{
    AUTO_JSON json_object *json = test_json(text);
    roster_clear(roster);
    return roster_read(roster, js_dump(json), strlen(js_dump(json)), false);
}

TEST(only_addresses_that_kubernetes_takes_are_usable)
{
    static const struct {
        const char *given, *wanted;
        enum ip_family family;
    } cases[] = {
        {"10.1.2.3", "10.1.2.3", IP_V4},
        {"", "10.9.9.9", IP_V4},
        {"::ffff:10.1.2.3", "10.1.2.3", IP_V4},
        {"FD00:0:0::01", "fd00::1", IP_V6},
        {"db.example", "db.example", IP_UNUSABLE},
        {"010.1.2.3", "010.1.2.3", IP_UNUSABLE},
        {"127.0.0.2", "127.0.0.2", IP_UNUSABLE},
        {"::ffff:127.0.0.1", "127.0.0.1", IP_UNUSABLE},
        {"0.0.0.0", "0.0.0.0", IP_UNUSABLE},
        {"169.254.1.1", "169.254.1.1", IP_UNUSABLE},
        {"224.0.0.9", "224.0.0.9", IP_UNUSABLE},
        {"::1", "::1", IP_UNUSABLE},
        {"fe80::1", "fe80::1", IP_UNUSABLE},
        {"ff02::1", "ff02::1", IP_UNUSABLE},
        {"fd00::1%eth0", "fd00::1%eth0", IP_UNUSABLE},
        {"::", "::", IP_UNUSABLE},
    };
    struct roster roster = {0};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xasprintf(
            "[{'Node':{'Address':'10.9.9.9'},'Service':{'Address':'%s'}}]", cases[i].given);
        REQUIRE(read_roster(&roster, text) && roster.count == 1);
        CHECK_STR(roster.entries->address, cases[i].wanted);
        CHECK_INT(roster.entries->family, cases[i].family);
    }
    roster_clear(&roster);
}

TEST(only_a_critical_check_counts_and_its_output_is_no_change)
{
    struct roster roster = {0};
    REQUIRE(read_roster(&roster, "[{'Service':{},'Checks':[{'Status':'warning','Output':'a'}]}]"));
    uint64_t digest = roster.digest;
    CHECK(roster.entries->healthy);
    REQUIRE(read_roster(&roster, "[{'Service':{},'Checks':[{'Status':'passing','Output':'b'}]}]"));
    CHECK(roster.digest == digest);
    REQUIRE(read_roster(&roster,
                        "[{'Service':{},'Checks':[{'Status':'passing'},{'Status':'critical'}]}]"));
    CHECK(!roster.entries->healthy && roster.digest != digest);
    roster_clear(&roster);
}

TEST(what_is_no_whole_list_is_not_an_empty_one)
{
    static const char *const replies[] = {"",    "null", "{}", "[", "[{\"Service\":{}}",
                                          "[1]", "[{}]"};
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        struct roster roster = {0};
        CHECK(!roster_read(&roster, replies[i], strlen(replies[i]), false) && !roster.count);
    }
    bool listed;
    CHECK(!roster_is_listed("[]", 2, "db", &listed));
    CHECK(roster_is_listed("{\"DB\":[]}", 9, "db", &listed) && listed);
    CHECK(roster_is_listed("{\"x\":[\"db\"]}", 12, "db", &listed) && !listed);
}

TEST(critical_checks_tell_whose_health_has_changed)
{
    const char *replies[] = {
        "[{'Node':'n1','CheckID':'c','ServiceName':'same'},{'Node':'n1','CheckID':'d',"
        "'ServiceName':'Well'}]",
        "[{'Node':'n1','CheckID':'c','ServiceName':'same','Output':'x'},{'Node':'n2',"
        "'CheckID':'serfHealth'},{'Node':'n3','CheckID':'c','ServiceName':'ill'}]"};
    struct dict sets[4] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        AUTO_JSON json_object *json = test_json(replies[i]);
        CHECK(roster_read_critical(&sets[i], js_dump(json), strlen(js_dump(json))));
    }
    roster_diff_critical(&sets[0], &sets[1], &sets[2], &sets[3]);
    CHECK(dict_count(&sets[2]) == 2 && dict_has(&sets[2], "well") && dict_has(&sets[2], "ill"));
    CHECK(dict_count(&sets[3]) == 1 && dict_has(&sets[3], "n2"));
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
        dict_clear(&sets[i], NULL);
    }
}
