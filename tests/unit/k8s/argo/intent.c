#include <string.h>

#include "k8s/argo/status.h"
#include "tests/unit/k8s/argo/rig.h"

static struct rig
rig_plugged(void)
{
    struct rig rig = rig_toy();
    rig_canary(&rig, "{'trafficRouting': {'istio': null, 'plugins': {'meshlet/router': {'istio': "
                     "{'virtualService': {'name': 'vs'}}}}}}");
    rig_status(&rig, "{'observedGeneration': '2'}");
    return rig;
}

/* Converges, and returns the answer's reason and weight. */
static char *
answer(struct rig *rig)
{
    rig_plan(rig);
    rig_write(rig);
    const struct routing *routing = rig_plan(rig);
    struct rollout_status status =
        rollout_status_planned(rig->rollout, routing, VERDICT_REST, ROLE_LEADER);
    struct intent_answer given;
    CHECK(rollout_status_answer(&status, (struct hold){0}, &given));
    char *text = xasprintf("%s %d", str_or(reason_name(given.reason), "Applied"), given.weight);
    rollout_status_clear(&status);
    return text;
}

TEST(argo_is_kept_waiting_only_where_its_scaling_would_not_help)
{
    static const struct {
        const char *spec;
        int live, stable_wanted, stable, canary;
        const char *answer;
    } rows[] = {
        {"{'stableHash': '', 'canaryHash': 'new'}", 0, 0, 0, 0, "Applied 0"},
        {"{'weight': 0}", 50, 10, 10, 0, "Applied 0"},
        {"{'weight': 20}", 0, 10, 10, 2, "Applied 20"},
        {"{'weight': 20}", 20, 10, 10, 0, "AwaitingPods 0"},
        {"{'weight': 80}", 0, 10, 10, 2, "AwaitingPods 20"},
        {"{'weight': 20}", 50, 5, 5, 2, "AwaitingPods 50"},
        {"{'weight': 20}", 50, 10, 5, 2, "StableNotReady 50"},
        {"{'weight': -1}", 50, 10, 10, 2, "InvalidIntent 50"},
        {"{'canaryHash': 'a b'}", 50, 10, 10, 2, "InvalidIntent 50"},
        {"{'maxTrafficWeight': 1000}", 50, 10, 10, 2, "InvalidIntent 50"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_plugged();
        rig_intend(&rig, rows[i].spec);
        if (strstr(rows[i].spec, "'stableHash': ''")) {
            rig_status(&rig, "{'stableRS': null}");
        }
        rig_toy_set(&rig, rows[i].live);
        rig_scale(&rig, "old", rows[i].stable_wanted, rows[i].stable);
        rig_scale(&rig, "new", rows[i].canary, rows[i].canary);
        AUTO_FREE char *got = answer(&rig);
        CHECK_STR(got, rows[i].answer);
    }
}

TEST(an_abort_overrides_the_intent)
{
    AUTO_RIG struct rig rig = rig_plugged();
    rig_intend(&rig, "{'weight': 20}");
    rig_toy_set(&rig, 20);
    rig_status(&rig, "{'abort': true}");
    AUTO_FREE char *got = answer(&rig);
    CHECK_STR(got, "AwaitingArgo 0");
}

TEST(a_dynamic_abort_does_not_wait_for_the_intent)
{
    static const struct {
        const char *spec;
        int live, stable, canary;
        const char *answer;
    } rows[] = {
        {"{'weight': 50}", 50, 5, 5, "Applied 50"},
        {"{'weight': 50}", 50, 8, 5, "AwaitingPods 20"},
        {"{'weight': 50}", 20, 7, 2, "AwaitingPods 20"},
        {"{'weight': 50}", 20, 10, 2, "AwaitingPods 0"},
        {"{'weight': 20}", 50, 8, 5, "Applied 20"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_plugged();
        rig_canary(&rig, "{'dynamicStableScale': true}");
        rig_status(&rig, "{'abort': true}");
        rig_intend(&rig, rows[i].spec);
        rig_toy_set(&rig, rows[i].live);
        rig_scale(&rig, "old", 10, rows[i].stable);
        rig_scale(&rig, "new", rows[i].canary, rows[i].canary);
        AUTO_FREE char *got = answer(&rig);
        CHECK_STR(got, rows[i].answer);
    }
}

TEST(the_status_stands_in_for_an_intent_that_argo_has_left_behind)
{
    static const struct {
        const char *spec; /* NULL for no intent. */
        int live, stable;
        bool observed;
        const char *answer;
    } rows[] = {
        {NULL, 0, 10, true, "AwaitingArgo 0"},
        {NULL, 0, 7, true, "AwaitingArgo 20"},
        {NULL, 0, 7, false, "AwaitingArgo 0"},
        {"{'weight': 0}", 0, 8, true, "Applied 0"},
        {"{'weight': 0}", 0, 7, true, "AwaitingArgo 20"},
        {"{'weight': 20}", 20, 7, true, "Applied 20"},
        {"{'canaryHash': 'old'}", 0, 0, true, "AwaitingArgo 20"},

        /* Stable has recovered, and the old orders must not come back into force. */
        {"{'canaryHash': 'third', 'weight': 50}", 20, 10, true, "AwaitingArgo 20"},
        {"{'canaryHash': 'third', 'weight': 50}", 20, 10, false, "SpecNotObserved 20"},
        {"{'stableHash': 'third', 'canaryHash': 'third'}", 20, 10, true, "AwaitingArgo 20"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_plugged();
        if (rows[i].observed) {
            js_set_string(js_object(rig.manifest, "status"), "observedGeneration",
                          js_dump(js_field(js_object(rig.manifest, "metadata"), "generation")));
        }
        if (rows[i].spec) {
            rig_intend(&rig, rows[i].spec);
        }
        rig_toy_set(&rig, rows[i].live);
        rig_scale(&rig, "old", 10, rows[i].stable);
        rig_scale(&rig, "third", 10, 10);
        AUTO_FREE char *got = answer(&rig);
        CHECK_STR(got, rows[i].answer);
    }
}

TEST(header_steps_count_though_the_intent_has_missed_them)
{
    static const struct {
        const char *status, *spec;
        size_t routes;
    } rows[] = {
        {"{'currentStepIndex': 0}", "{'weight': 20}", 0},
        {"{'currentStepIndex': 2}", "{'weight': 20}", 1},
        {"{'currentStepIndex': 4}", "{'weight': 20, 'managedRoutes': [{'step': 1}]}", 0},
        {"{'currentStepIndex': 2, 'promoteFull': true}", "{'weight': 20}", 0},

        /* The intent can be seen before the status. */
        {"{'currentStepIndex': 0}", "{'weight': 20, 'managedRoutes': [{'step': 1}]}", 1},
        {"{'currentStepIndex': 2}", "{'weight': 20, 'managedRoutes': [{'step': 3}]}", 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_plugged();
        rig_canary(&rig, "{'trafficRouting': {'managedRoutes': [{'name': 'a'}]}, 'steps': ["
                         "{'setWeight': 20}, {'setHeaderRoute': {'name': 'a', 'match': ["
                         "{'headerName': 'x', 'headerValue': {'exact': 'y'}}]}}, {'pause': {}},"
                         " {'setHeaderRoute': {'name': 'a'}}, {'pause': {}}]}");
        rig_status(&rig, rows[i].status);
        rig_intend(&rig, rows[i].spec);
        rig_toy_set(&rig, 20);
        CHECK_STR(rig_problem(&rig), "");
        CHECK_INT(js_length(rig.routing.replayed), rows[i].routes);
    }
}

TEST(the_status_names_the_canary_that_has_traffic_whatever_the_intent_asks)
{
    static const struct {
        const char *spec;
        int live;
        const char *selected, *canary;
    } turns[] = {
        {"{'weight': 20}", 0, "new", ""},    {"{'weight': 0}", 20, "new", "new"},
        {"{'weight': 0}", -1, "new", "new"}, {"{'weight': 250}", 20, "third", "third"},
        {"{'weight': 20}", 20, "old", ""},
    };
    AUTO_JSON json_object *intent = json_object_new_object();
    for (size_t i = 0; i < ARRAY_SIZE(turns); i++) {
        AUTO_RIG struct rig rig = rig_plugged();
        rig_intend(&rig, turns[i].spec);
        rig_toy_set(&rig, turns[i].live);
        rig_select(&rig, "live", "old");
        rig_select(&rig, "next", turns[i].selected);
        const struct routing *routing = rig_plan(&rig);
        struct rollout_status status =
            rollout_status_planned(rig.rollout, routing, VERDICT_REST, ROLE_LEADER);
        struct intent_answer given;
        CHECK(rollout_status_answer(&status, (struct hold){REASON_WRITE_REFUSED, "no"}, &given));
        js_set(intent, "spec", js_copy(js_field(routing->intent.object, "spec")));
        js_set_int(js_ensure_object(intent, "metadata"), "generation", (int64_t) i + 1);
        AUTO_JSON json_object *patch = intent_status_patch(intent, &given, 0);
        CHECK_STR(js_string(patch, "status.canaryHash"), turns[i].canary);
        js_set(intent, "status", js_copy(js_field(patch, "status")));
        rollout_status_clear(&status);
    }
}

TEST(a_canary_has_traffic_if_either_back_end_gives_it_any)
{
    static const char *const rows[][3] = {
        {"", "", ""},     {"b", "", "b"},   {"", "b", "b"},   {"b", NULL, "b"},
        {NULL, "b", "b"}, {"", NULL, NULL}, {NULL, "", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        struct rollout_status all = {0};
        for (size_t j = 0; j < 2; j++) {
            struct rollout_status one = {.live_canary = xstrdup_or_null(rows[i][j])};
            rollout_status_merge(&all, &one, !j);
            rollout_status_clear(&one);
        }
        CHECK_STR(all.live_canary, rows[i][2]);
        rollout_status_clear(&all);
    }
}

TEST(malformed_plugin_configurations)
{
    static const char *const rows[][2] = {
        {"{'istio': null}",
         "InvalidRouting: the plugin meshlet/router: want consul, istio or both"},
        {"{'consul': {}}", "consul.service is \"\""},
        {"{'consul': {'service': 'a/b'}}", "consul.service is \"a/b\""},
        {"{'istio': {'steps': {}}}", "unknown field \"steps\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_plugged();
        rig_patch(&rig, "spec.strategy.canary.trafficRouting.plugins.meshlet/router", rows[i][0]);
        CHECK_HAS(rig_problem(&rig), rows[i][1]);
    }
}

TEST(a_status_is_written_once_and_an_outage_does_not_undo_it)
{
    AUTO_JSON json_object *intent =
        test_json("{'metadata': {'generation': 2, 'resourceVersion': '7'}}");
    struct intent_answer applied = {.stable_hash = "old", .weight = 20};
    struct intent_answer outage = {REASON_UNREADABLE, "down", .passing = true, .weight = -1};
    AUTO_JSON json_object *patch = intent_status_patch(intent, &applied, 0);
    CHECK_STR(js_string(patch, "metadata.resourceVersion"), "7");
    js_set(intent, "status", js_copy(js_field(patch, "status")));
    CHECK(!intent_status_patch(intent, &applied, 5000));
    CHECK(!intent_status_patch(intent, &outage, 5000));

    js_set_int(js_field(intent, "metadata"), "generation", 3);
    AUTO_JSON json_object *later = intent_status_patch(intent, &outage, 5000);
    CHECK_JSON(js_field(later, "status"),
               "{'observedGeneration': 3, 'stableHash': 'old', 'canaryHash': '', 'weight': 20, "
               "'conditions': [{'type': 'Applied', 'status': 'False', 'reason': 'Unreadable', "
               "'message': 'down', "
               "'lastTransitionTime': '1970-01-01T00:00:05Z'}]}");
}
