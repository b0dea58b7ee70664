#include "tests/unit/k8s/profiles/rig.h"

#include <string.h>

#define EDGE "{'nodeSelector':'pool=edge','settings':{'k':'1'}}"
#define APPLIED(rig, node) js_string(rig_summary(rig, node), "spec.applied.settings.k")
#define DELETING "'deletionTimestamp':'2026-01-02T00:00:00Z'"

static void
start(struct rig *rig)
{
    rig_init(rig, "b a");
    rig_spec(rig, EDGE);
    CHECK_STR(rig_run(rig), "finalizer +a +b");
    rig_answer(rig, "a", NULL);
    rig_answer(rig, "b", NULL);
    CHECK_STR(rig_run(rig), "");
}

static json_object *
condition(struct rig *rig, const char *type)
{
    return js_find(js_array(rig_profile(rig), "status.conditions"), "type", type);
}

TEST(a_converged_planner_and_its_successor_write_nothing)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    CHECK_STATUS(&rig, "2 2 0 Applied");
    CHECK_JSON(js_get(rig_summary(&rig, "a"), "spec.applied"), "{'tier':100,'settings':{'k':'1'}}");

    int serial = rig.serial;
    rig.now += 3600000;
    rig_replace_planner(&rig);
    rig_run(&rig);
    CHECK_INT(rig.serial, serial);
    CHECK(profile_planner_is_settled(rig.planner));
}

TEST(a_node_wakes_only_the_profiles_that_it_concerns)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_edit(&rig, KIND_NODE, "a", "{'status':{'heartbeat':1}}");
    CHECK(!profile_planner_is_behind(rig.planner));

    rig_edit(&rig, KIND_NODE, "a", "{'metadata':{'labels':{'pool':'core'}}}");
    CHECK_STR(rig_run(&rig), "-a");
    rig_edit(&rig, KIND_NODE, "a", "{'metadata':{'labels':{'pool':'dmz'}}}");
    CHECK(!profile_planner_is_behind(rig.planner));
    rig_edit(&rig, KIND_NODE, "a", "{'metadata':{'labels':{'pool':'edge'}}}");
    CHECK_STR(rig_run(&rig), "+a");
}

TEST(readiness_gates_writes_but_not_removals)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_set_ready(&rig, "a", false);
    rig_spec(&rig, "{'settings':{'k':'2'}}");
    CHECK_STR(rig_run(&rig), "~b");
    rig_answer(&rig, "b", NULL);
    rig_run(&rig);
    CHECK_STATUS(&rig, "2 1 0 NodesNotReady");

    rig_edit(&rig, KIND_NODE, "a", "{'metadata':{'labels':{'pool':null}}}");
    rig_edit(&rig, KIND_NODE, "b", "{'metadata':{'finalizers':['x']," DELETING "}}");
    CHECK_STR(rig_run(&rig), "-a -b");
    CHECK_STATUS(&rig, "0 0 0 NoNodes");
}

TEST(one_time_is_frozen_even_through_a_dry_run)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_spec(&rig, "{'syncMode':'OneTime','settings':{'k':'2'}}");
    rig_edit(&rig, KIND_NODE, "b", NULL);
    rig_edit(&rig, KIND_NODE, "c", "{'metadata':{'labels':{'pool':'edge'}}}");
    rig_set_ready(&rig, "c", true);
    CHECK_STR(rig_run(&rig), "-b +c");
    CHECK_STR(APPLIED(&rig, "c"), "2");

    rig_spec(&rig, "{'syncMode':'DryRun'}");
    CHECK_STR(rig_run(&rig), "~a ~c");
    rig_spec(&rig, "{'syncMode':'OneTime'}");
    CHECK_STR(rig_run(&rig), "~a ~c");
    CHECK_STR(APPLIED(&rig, "a"), "1");
    CHECK(js_is(rig_summary(&rig, "a"), "spec.profileSpec.syncMode", "OneTime"));
}

TEST(a_dry_run_keeps_what_is_in_force_and_nothing_else)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_edit(&rig, KIND_NODE, "c", "{'metadata':{'labels':{'pool':'dmz'}}}");
    rig_set_ready(&rig, "c", true);
    rig_spec(&rig, "{'syncMode':'DryRun','nodeSelector':'pool=dmz','settings':{'k':'2'}}");
    CHECK_STR(rig_run(&rig), "~a ~b +c");
    CHECK_STR(APPLIED(&rig, "a"), "1");
    CHECK(!js_bool(rig_summary(&rig, "a"), "spec.matches", true));
    CHECK(!js_get(rig_summary(&rig, "c"), "spec.applied"));
    for (const char *node = "a\0b\0c\0"; *node; node += 2) {
        rig_answer(&rig, node, NULL);
    }
    rig_run(&rig);
    CHECK_STATUS(&rig, "1 2 0 DryRun");

    rig_edit(&rig, KIND_NODE, "c", "{'metadata':{'labels':{'pool':null}}}");
    CHECK_STR(rig_run(&rig), "-c");
    rig_spec(&rig, "{'syncMode':'Continuous'}");
    CHECK_STR(rig_run(&rig), "-a -b");
}

TEST(a_dry_run_is_not_ready_until_removals_are_reported)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_set_ready(&rig, "a", false);
    rig_spec(&rig, "{'syncMode':'DryRun','nodeSelector':'pool=dmz'}");
    CHECK_STR(rig_run(&rig), "~b");
    rig_answer(&rig, "b", NULL);
    rig_run(&rig);
    CHECK_STATUS(&rig, "0 1 0 NodesNotReady");
}

TEST(an_invalid_profile_says_why_and_changes_nothing)
{
    static const char *const cases[][3] = {
        {"{'nodeSelector':'pool in (a'}", "InvalidSelector", "\"pool in (a\": expected ','"},
        {"{'nodeSelector':' '}", "InvalidSelector", "write \"*\" for every node"},
        {"{'maxUpdate':0}", "InvalidMaxUpdate", "maxUpdate \"0\""},
        {"{'maxUpdate':'101%'}", "InvalidMaxUpdate", "from 1% to 100%"},
        {"{'syncMode':'Later'}", "InvalidSyncMode", "\"Later\""},
        {"{'nodeSelector':'x','settings':{'consul.a':'','consul.b':''}}", "InvalidSettings",
         "consul.a is not live; consul.b is not live"},
        {"{'settings':{'K':'2'}}", "InvalidSettings", "\"K\" is set twice"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_RIG struct rig rig;
        start(&rig);
        rig_spec(&rig, cases[i][0]);
        CHECK_STR(rig_run(&rig), "");
        CHECK_STR(js_string(condition(&rig, "Valid"), "status"), "False");
        CHECK_STR(js_string(condition(&rig, "Valid"), "reason"), cases[i][1]);
        CHECK_HAS(js_string(condition(&rig, "Valid"), "message"), cases[i][2]);

        rig_edit(&rig, KIND_NODE, "a", NULL);
        CHECK_STR(rig_run(&rig), "-a");
    }
}

TEST(the_finalizer_goes_last_and_leaves_others)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_edit(&rig, KIND_PROFILE, "p",
             "{'metadata':{'finalizers':['x','meshlet.io/profile']," DELETING "}}");
    CHECK_STR(rig_run(&rig), "-a -b finalizer");
    CHECK_JSON(js_get(rig_profile(&rig), "metadata.finalizers"), "['x']");
}

TEST(the_finalizer_waits_for_a_creation_that_the_watch_has_not_shown)
{
    AUTO_RIG struct rig rig;
    rig_init(&rig, "");
    rig_spec(&rig, EDGE);
    rig_run(&rig);
    rig_edit(&rig, KIND_NODE, "a", "{'metadata':{'labels':{'pool':'edge'}}}");
    rig_set_ready(&rig, "a", true);
    rig.lagging = true;
    CHECK_STR(rig_run(&rig), "+a");

    rig.lagging = false;
    rig_edit(&rig, KIND_PROFILE, "p", "{'metadata':{" DELETING "}}");
    CHECK_STR(rig_run(&rig), "");
    rig_catch_up(&rig);
    CHECK_STR(rig_run(&rig), "-a finalizer");
}

TEST(a_creation_that_fails_during_a_deletion_does_not_keep_the_finalizer)
{
    AUTO_RIG struct rig rig;
    rig_init(&rig, "");
    rig_spec(&rig, EDGE);
    rig_run(&rig);
    rig_edit(&rig, KIND_NODE, "a", "{'metadata':{'labels':{'pool':'edge'}}}");
    rig_set_ready(&rig, "a", true);

    const struct dict none = {0};
    AUTO_FREE char *name = profile_summary_name("p", "a");
    AUTO_FREE char *key = xasprintf("p/%s", name);
    AUTO_PROFILE_REQUEST struct profile_request request = {0};
    profile_planner_run(rig.planner, &none, &none, rig.now);
    CHECK(profile_planner_begin(rig.planner, key, rig.now, &request));

    rig_edit(&rig, KIND_PROFILE, "p", "{'metadata':{" DELETING "}}");
    CHECK_STR(rig_run(&rig), "");
    profile_planner_end(rig.planner, key, false, rig.now);
    CHECK_STR(rig_run(&rig), "finalizer");
}

TEST(summaries_of_an_earlier_profile_and_strays_are_replaced)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_edit(&rig, KIND_PROFILE, "p", NULL);
    rig_spec(&rig, EDGE);
    CHECK_STR(rig_run(&rig), "-a -b finalizer +a +b");

    rig_edit(&rig, KIND_SUMMARY, "copy", "{'spec':{'nodeName':'a','profile':'p'}}");
    rig_edit(&rig, KIND_SUMMARY, "odd", "{'spec':{'nodeName':'b','profile':'*/'}}");
    CHECK_STR(rig_run(&rig), "-a -b");
    CHECK_INT(dict_count(&rig.objects[KIND_SUMMARY]), 2);
    CHECK_STR(APPLIED(&rig, "a"), "1");
}

TEST(a_terminating_summary_is_made_anew_once_it_has_gone)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    AUTO_FREE char *name = profile_summary_name("p", "a");
    rig_edit(&rig, KIND_SUMMARY, name, "{'metadata':{'finalizers':['x']," DELETING "}}");
    CHECK_STR(rig_run(&rig), "");
    CHECK_STATUS(&rig, "2 1 0 Progressing");
    rig_edit(&rig, KIND_SUMMARY, name, NULL);
    CHECK_STR(rig_run(&rig), "+a");
}

TEST(past_the_limit_a_profile_keeps_its_nodes_and_gains_none)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig.most_summaries = 2;
    rig_replace_planner(&rig);
    rig_edit(&rig, KIND_NODE, "c", "{'metadata':{'labels':{'pool':'edge'}}}");
    rig_set_ready(&rig, "c", true);
    CHECK_STR(rig_run(&rig), "");
    CHECK_STR(rig.reason, "OverBudget");

    rig_spec(&rig, "{'settings':{'k':'2'}}");
    CHECK_STR(rig_run(&rig), "~a ~b");

    rig_edit(&rig, KIND_NODE, "a", NULL);
    CHECK_STR(rig_run(&rig), "-a +c");
    CHECK_STR(rig.reason, "");
}

TEST(unknown_is_not_absent)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_edit(&rig, KIND_CONFIGURATION, "a", "{}");
    rig_edit(&rig, KIND_NODE, "a", NULL);
    store_put_unreadable(&rig.caches[KIND_NODE], "a", "too large");
    CHECK_STR(rig_run(&rig), "");

    store_remove(&rig.caches[KIND_NODE], "a");
    profile_planner_reset(rig.planner);
    CHECK_STR(rig_run(&rig), "-a -a");
    CHECK_INT(dict_count(&rig.objects[KIND_CONFIGURATION]), 0);

    rig_edit(&rig, KIND_PROFILE, "p", NULL);
    store_put_unreadable(&rig.caches[KIND_PROFILE], "p", "too large");
    CHECK_STR(rig_run(&rig), "");
}

TEST(a_failed_write_is_decided_afresh)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_spec(&rig, "{'settings':{'k':'2'}}");
    rig.refusing = true;
    rig_run(&rig);
    rig.refusing = false;
    rig_edit(&rig, KIND_NODE, "a", NULL);
    CHECK_STR(rig_run(&rig), "-a ~b");
}

TEST(foreign_conditions_survive)
{
    AUTO_RIG struct rig rig;
    start(&rig);
    rig_edit(&rig, KIND_PROFILE, "p", "{'status':{'conditions':[{'type':'X','status':'True'}]}}");
    rig_run(&rig);
    CHECK(condition(&rig, "X") && condition(&rig, "Valid"));
}

TEST(names_are_short_valid_and_distinct)
{
    AUTO_FREE char *cut = profile_summary_name("twenty-two-characters1.-x", "node.example.com");
    CHECK(str_starts(cut, "twenty-two-characters1-node.example.com-"));

    /* Summaries outlive an upgrade, so this must never change. */
    AUTO_FREE char *one = profile_summary_name("a-b", "c"),
                   *other = profile_summary_name("a", "b-c");
    CHECK_STR(one, "a-b-c-92b0ea3b2bc2");
    CHECK(!str_eq(one, other));

    char longest[254] = {0};
    memset(longest, 'n', sizeof longest - 1);
    AUTO_FREE char *name = profile_summary_name(longest, longest);
    CHECK(strlen(name) <= 63);
}
