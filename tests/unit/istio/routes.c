/* Edits to VirtualServices. */
#include "istio/host.h"
#include "istio/virtual-service.h"
#include "tests/unit/istio/rig.h"

#define VS "VirtualService shop/vs"
#define TO(host, weight) "{'destination': {'host': '" host "'}, 'weight': " #weight "}"
#define MANAGED "'trafficRouting': {'managedRoutes': [{'name': 'a'}, {'name': 'b'}]}"

static json_object *
http_route(const struct rig *rig, const char *key, size_t index)
{
    return js_at(js_array(rig_get(rig, key), "spec.http"), index);
}

TEST(hosts)
{
    CHECK(host_same("a", "x", "a.x", "y"));
    CHECK(host_same("a.x.svc", "y", "a.x.svc.other.domain", "z"));
    CHECK(host_same("www.example.com", "x", "www.example.com", "y"));
    CHECK(!host_same("a", "x", "a", "y"));
    CHECK(!host_same("a.x.example.com", "x", "a", "x"));
    CHECK(!host_same("a.x.svcs", "x", "a", "x"));
    CHECK(!host_same(NULL, "x", NULL, "x"));
    CHECK(host_lies_in("a.x.svc", "y", "x"));
    CHECK(!host_lies_in("a", "y", "x"));
    CHECK(!host_lies_in("a.x.example.com", "x", "x"));
}

TEST(an_absent_weight_is_zero)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_vs(&rig, "{'http': [{'route': [" STABLE_100 ", {'destination': {'host': 'next.shop'}},"
                 " {'destination': {'host': 'third'}}]}], 'tls': []}");
    rig_status(&rig, "{'abort': true}");
    CHECK_STR(rig_converge(&rig), "");
    rig_status(&rig, "{'abort': null}");
    CHECK_STR(rig_converge(&rig), "V");
    CHECK_JSON(http_route(&rig, VS, 0),
               "{'route': [" STABLE_80 ", {'destination': {'host': 'next.shop'}, 'weight': 20},"
               " {'destination': {'host': 'third'}}]}");
}

TEST(routes_that_will_not_do)
{
    static const char *const rows[][3] = {
        {"{}", "{'http': [" MAIN_100_0 ", {}]}", "AmbiguousRoutes: " VS ": it has 2 http"},
        {"{}", "{'http': [" MAIN_100_0 "], 'tcp': [{}, {}]}", "it has 2 tcp routes"},
        {"{}", "{'http': [{'name': 'a'}]}", "no route to steer"},
        {"{'routes': ['main', 'x']}", "{'http': [" MAIN_100_0 "]}", "no http route named \"x\""},
        {"{'routes': ['main']}", "{}", "RouteNotFound"},
        {"{'routes': ['a']}", "{'http': [{'name': 'a'}]}", "in both routes and managedRoutes"},
        {"{'tcpRoutes': [{'port': 1}]}", "{'tcp': [{'match': [{'port': 1}, {'port': 2}]}]}",
         "no tcp route"},
        {"{'tcpRoutes': [{'port': 1}]}", "{'tcp': [{}]}", "no tcp route"},
        {"{'tlsRoutes': [{'port': 1, 'sniHosts': ['a']}]}",
         "{'tls': [{'match': [{'port': 1, 'sniHosts': ['a', 'b']}]}]}", "no tls route"},
        {"{}", "{'http': [{'redirect': {}}]}", "http route #1 has no stable destination"},
        {"{}", "{'http': [7]}", "no stable destination"},
        {"{}", "{'http': [{'route': [" STABLE_100 ", " TO("nextish", 0) "]}]}",
         "no canary destination"},
        {"{}", "{'http': [{'route': [" STABLE_100 ", " CANARY_0 ", " CANARY_0 "]}]}",
         "DuplicateDestination"},
        {"{}", "{'http': [{'route': [" STABLE_100 ", " CANARY_0 ", " TO("x", -5) "]}]}",
         "weight -5 to \"x\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_create();
        rig_canary(&rig, "{" MANAGED "}");
        rig_patch(&rig, "spec.strategy.canary.trafficRouting.istio.virtualService", rows[i][0]);
        rig_vs(&rig, rows[i][1]);
        CHECK_HAS(rig_problem(&rig), rows[i][2]);
    }
}

TEST(hosts_match_as_they_do_under_argo)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_vs(&rig,
           "{'http': [{'route': [" TO("live.mesh.example", 100) ", " TO("next.global", 0) "]}]}");
    CHECK_STR(rig_converge(&rig), "V");
    CHECK_INT(rig.routing.live_weight, 20);

    /* The Service itself beats a host that only starts like it. */
    rig_vs(&rig, "{'http': [{'route': [" STABLE_100 ", " TO("next.other", 0) ", " CANARY_0 "]}]}");
    rig_converge(&rig);
    CHECK_JSON(js_get(http_route(&rig, VS, 0), "route"),
               "[" STABLE_80 ", " TO("next.other", 0) ", " TO("next", 20) "]");
}

TEST(beside_argo_only_the_first_route_of_a_name_is_steered)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_istio(&rig, "{'virtualService': {'routes': ['main']}}");
    rig_vs(&rig, "{'http': [" MAIN_100_0 ", " MAIN_100_0 ", {'name': 'main'}]}");
    rig_converge(&rig);
    CHECK_JSON(js_get(rig_get(&rig, VS), "spec.http"),
               "[" MAIN_80_20 ", " MAIN_100_0 ", {'name': 'main'}]");
    rig_use_annotation(&rig);
    rig_converge(&rig);
    CHECK_JSON(js_get(rig_get(&rig, VS), "spec.http"),
               "[" MAIN_80_20 ", " MAIN_80_20 ", {'name': 'main'}]");
}

TEST(every_route_counts_when_traffic_would_move_onto_stable)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_istio(&rig, "{'virtualService': {'routes': ['main', 'second']}}");
    rig_vs(&rig, "{'http': [" MAIN_80_20 ", {'name': 'second', " SPLIT_50_50 "}]}");
    rig_scale(&rig, "old", 10, 6);
    REQUIRE(rig_plan(&rig)->decision.hold);
    CHECK_INT(rig.routing.decision.hold->reason, REASON_STABLE_NOT_READY);
}

#define ON_PORT(host, port) "'destination': {'host': '" host "', 'port': {'number': " #port "}}"
#define TAGGED "'headers': {'request': {'set': {'x': 'y'}}}"
#define QUOTE_SPLIT(stable, canary)                                                                \
    "'route': [{" ON_PORT("live", 80) ", 'weight': " #stable                                       \
                                      "}, {" ON_PORT("next", 81) ", " TAGGED                       \
                                                                 ", 'weight': " #canary "}]"
#define QUOTE_URI "'uri': {'prefix': '/quote'}"
#define REWRITE "'rewrite': {'uri': '/'}"

static struct rig
rig_alone(const char *spec)
{
    struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED "}");
    rig_istio(&rig, "{'virtualService': {'routes': ['main', 'second']},"
                    " 'steps': {'0': " HEADER_A ", '1': " MIRROR_B "}}");
    rig_status(&rig, "{'currentStepIndex': 1}");
    rig_use_annotation(&rig);
    rig_vs(&rig, spec);
    return rig;
}

TEST(alone_a_managed_route_is_a_steered_route_narrowed)
{
    AUTO_RIG struct rig rig = rig_alone(
        "{'http': [{'name': 'main', 'match': [{" QUOTE_URI "}], " REWRITE
        ", " QUOTE_SPLIT(100, 0) "},"
                                 " {'name': 'billing'}, {'name': 'second', " SPLIT_100_0 "}]}");
    CHECK_STR(rig_converge(&rig), "V");
    CHECK_STR(rig_names(&rig), "a,b,main,billing,a,b,second");
    CHECK_JSON(http_route(&rig, VS, 0),
               "{'name': 'a', 'match': [{" QUOTE_URI
               ", 'headers': {'h': {'exact': 'x'}}}], " REWRITE
               ", 'route': [{" ON_PORT("next", 81) ", " TAGGED ", 'weight': 100}]}");
    CHECK_JSON(http_route(&rig, VS, 1),
               "{'name': 'b', 'match': [{" QUOTE_URI "}], " REWRITE
               ", " QUOTE_SPLIT(80, 20) ", 'mirror': {'host': 'next', 'port': {'number': 81}}, "
                                        "'mirrorPercentage': {'value': 100}}");

    rig_status(&rig, "{'abort': true}");
    rig_converge(&rig);
    CHECK_STR(rig_names(&rig), "main,billing,second");
}

TEST(alone_a_step_that_cannot_narrow_its_route_is_a_problem)
{
    AUTO_RIG struct rig rig = rig_alone("{'http': [" MAIN_100_0 ", {'name': 'second', " SPLIT_100_0
                                        ", 'match': [{'headers': {'h': {'regex': 'x|y'}}}]}]}");
    CHECK_HAS(rig_problem(&rig),
              "InvalidStep: " VS
              ": the route \"a\" and the steered http route \"second\" both match on headers");
}

TEST(tls_matches_are_taken_together)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_istio(&rig, "{'virtualService': {'tlsRoutes': [{'port': 1, 'sniHosts': ['b', 'a', 'a']},"
                    " {'sniHosts': ['c']}]}}");
    rig_vs(
        &rig,
        "{'tls': ["
        "{'match': [{'port': 1, 'sniHosts': ['a']}, {'port': 1, 'sniHosts': ['b']}], " SPLIT_100_0
        "},"
        "{'match': [{'port': 2, 'sniHosts': ['c']}], " SPLIT_100_0 "},"
        "{'match': [{'sniHosts': ['c']}], " SPLIT_100_0 "}]}");
    CHECK_STR(rig_converge(&rig), "V");
    JS_FOR_EACH (route, js_array(rig_get(&rig, VS), "spec.tls")) {
        CHECK_INT(js_int(js_at(js_array(route, "route"), 1), "weight", -1),
                  route_index == 1 ? 0 : 20);
    }
}

TEST(replay_and_order)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED ", 'steps': [{'setWeight': 20}, " MIRROR_B ", " HEADER_A
                     ", " HEADER_B ", {'setMirrorRoute': {'name': 'a'}}]}");
    static const char *const names[] = {"main", "b,main", "a,b,main", "a,b,main", "b,main"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        js_set_int(js_object(rig.manifest, "status"), "currentStepIndex", (int64_t) i);
        CHECK_STR(rig_converge(&rig), "V");
        CHECK_STR(rig_names(&rig), names[i]);
        if (i == 1) {
            CHECK_JSON(http_route(&rig, VS, 0),
                       "{'name': 'b', 'match': [{'uri': {'prefix': '/'}}], " SPLIT_80_20 ","
                       " 'mirror': {'host': 'next'}, 'mirrorPercentage': {'value': 100}}");
        }
    }
    CHECK_JSON(http_route(&rig, VS, 0), "{'name': 'b', 'match': [{'headers': {'h': {'exact': "
                                        "'x'}}}], 'route': [" CANARY_100 "]}");
    rig_scale(&rig, "new", 2, 0);
    rig_converge(&rig);
    CHECK_STR(rig_names(&rig), "main");
}

#define PINNED(name, host)                                                                         \
    "{'name': '" name "', 'match': [{'headers': {'h': {'exact': 'x'}}}], "                         \
    "'route': [" TO(host, 100) "]}"
#define THEIR_SPLIT "'route': [" TO("their-live", 100) ", " TO("their-next.shop", 0) "]"
#define SHADOW(host)                                                                               \
    "{'name': 'x', 'match': [{}], " THEIR_SPLIT ", 'mirror': {'host': '" host "'},"                \
    " 'mirrorPercentage': {'value': 5}}"

TEST(only_another_rollouts_managed_route_may_stay_ahead)
{
    static const char *const rows[][2] = {
        {PINNED("x", "their-next"), "x,a,main,theirs"}, {SHADOW("their-next"), "x,a,main,theirs"},
        {PINNED("x", "debug"), "a,x,main,theirs"},      {SHADOW("debug"), "a,x,main,theirs"},
        {PINNED("x", "live"), "a,x,main,theirs"},       {PINNED("x", "next"), "a,x,main,theirs"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_create();
        rig_canary(&rig, "{" MANAGED ", 'steps': [" HEADER_A "]}");
        rig_istio(&rig, "{'virtualService': {'routes': ['main']}}");
        AUTO_FREE char *spec = xasprintf("{'http': [%s, %s, %s, {'name': 'theirs', %s}]}",
                                         rows[i][0], PINNED("a", "next"), MAIN_100_0, THEIR_SPLIT);
        rig_vs(&rig, spec);
        rig_converge(&rig);
        CHECK_STR(rig_names(&rig), rows[i][1]);
    }
}

TEST(steps_that_will_not_do_never_block_an_abort)
{
    static const char *const rows[][2] = {
        {HEADER_STEP("unlisted"), "InvalidStep: step 0, route \"unlisted\": the name must be"},
        {"{'setHeaderRoute': {'name': 'a', 'match': [{'headerName': 'h'}]}}", "headerValue"},
        {"{'setHeaderRoute': {'name': 'a', 'match': {}}}", "match wants a list"},
        {"{'setHeaderRoute': {'name': 'a', 'match': [{'headerName': 'x team', 'headerValue': "
         "{'exact': 'x'}}]}}",
         "\"x team\" is not the name of a header"},
        {"{'setHeaderRoute': {'name': 'a', 'match': [{'headerName': 'h', 'headerValue': {'regex': "
         "'(?=qa)'}}]}}",
         "refuse the regex \"(?=qa)\""},
        {"{'setMirrorRoute': {'name': 'a', 'match': [{'headers': {':x': {'exact': 'x'}}}]}}",
         "not the name of a header"},
        {"{'setMirrorRoute': {'name': 'a', 'match': [{'path': {'regex': 'a{2000}'}}]}}",
         "refuse the regex"},
        {"{'setMirrorRoute': {'name': 'a', 'match': [{}]}}", "a method, a path or headers"},
        {"{'setMirrorRoute': {'name': 'a', 'match': [{'path': {'exact': '/', 'regex': 'x'}}]}}",
         "one string"},
        {"{'setMirrorRoute': {'name': 'a', 'match': [{'path': {'exact': '/'}}], 'percentage': "
         "101}}",
         "percentage"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_create();
        AUTO_FREE char *patch = xasprintf("{" MANAGED ", 'steps': [%s]}", rows[i][0]);
        rig_canary(&rig, patch);
        rig_vs(&rig, "{'http': [" MAIN_50_50 "]}");
        CHECK_HAS(rig_problem(&rig), rows[i][1]);
        rig_status(&rig, "{'abort': true}");
        CHECK_STR(rig_converge(&rig), "V");
    }
}

TEST(annotated_steps_play_in_numeric_order)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED "}");
    rig_istio(&rig, "{'steps': {'10': {'setHeaderRoute': {'name': 'a'}}, '9': " HEADER_A
                    ", '1': " HEADER_A ", '4': " MIRROR_B "}}");
    rig_use_annotation(&rig);
    rig_converge(&rig);
    CHECK_STR(rig_names(&rig), "main");
    rig_status(&rig, "{'currentStepIndex': 3}");
    rig_converge(&rig);
    CHECK_STR(rig_names(&rig), "a,main");
    rig_status(&rig, "{'currentStepIndex': 4}");
    rig_converge(&rig);
    CHECK_STR(rig_names(&rig), "b,main");
}

TEST(a_virtual_service_without_http_gets_no_managed_route)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED ", 'steps': [{'setWeight': 20}, " HEADER_A "]}");
    rig_status(&rig, "{'currentStepIndex': 1}");
    rig_istio(&rig,
              "{'virtualService': null, 'virtualServices': [{'name': 'raw'}, {'name': 'vs'}]}");
    rig_put(&rig, KIND_VIRTUAL_SERVICE, "shop", "raw", "{'tcp': [{" SPLIT_100_0 "}]}");
    CHECK_STR(rig_converge(&rig), "VV");
    CHECK_JSON(js_get(rig_get(&rig, "VirtualService shop/raw"), "spec"),
               "{'tcp': [{" SPLIT_80_20 "}]}");
    CHECK_STR(rig_names(&rig), "a,main");
}

TEST(rolling_back_leaves_managed_routes_but_weighs_mirrors)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED ", 'dynamicStableScale': true}");
    rig_scale(&rig, "new", 5, 5);
    rig_status(&rig, "{'currentPodHash': 'old', 'canary': {'weights': {'canary': {'weight': 30,"
                     " 'podTemplateHash': 'new'}}}}");
    rig_scale(&rig, "old", 10, 7);
    rig_vs(&rig, "{'http': [" MAIN_50_50 ", {'name': 'b', 'mirror': {}, " SPLIT_50_50
                 "}, {'name': 'a'}]}");
    rig_converge(&rig);
    CHECK_JSON(js_get(rig_get(&rig, VS), "spec.http"),
               "[" MAIN_70_30 ", {'name': 'b', 'mirror': {}, " SPLIT_70_30 "}, {'name': 'a'}]");
}

TEST(a_mirror_route_as_argo_spells_it_is_no_drift)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED ", 'steps': [" MIRROR_A "]}");
    rig_vs(&rig, "{'http': [{'name': 'a', 'match': [{'uri': {'prefix': '/'}}], 'mirror': {'host':"
                 " 'next'}, 'mirrorPercentage': {'value': 100.0}, 'route': [" STABLE_100 ","
                 " {'destination': {'host': 'next'}}]}, " MAIN_100_0 "]}");
    CHECK_STR(rig_converge(&rig), "");
}

#define GATE "VirtualService edge/v.1"
#define FROM_ABROAD TO("live.shop.svc", 100) ", " TO("next.shop.svc", 0) ", " TO("x", 0)
#define ABROAD "{'name': 'main', 'route': [" FROM_ABROAD "]}"

static struct rig
rig_abroad(const char *spec)
{
    struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED ", 'steps': [{'setWeight': 20}, " HEADER_A ", " MIRROR_B "]}");
    rig_status(&rig, "{'currentStepIndex': 2}");
    rig_istio(&rig, "{'virtualService': {'name': 'v.1.edge', 'routes': ['main']}}");
    rig_put(&rig, KIND_VIRTUAL_SERVICE, "edge", "v.1", spec);
    return rig;
}

TEST(elsewhere_hosts_are_qualified)
{
    AUTO_RIG struct rig rig = rig_abroad("{'http': [" ABROAD "]}");
    rig_status(&rig, "{'canary': {'currentExperiment': 'e', 'weights': {'additional':"
                     " [{'serviceName': 'arm', 'weight': 5}]}}}");
    CHECK_STR(rig_converge(&rig), "V");
    CHECK_JSON(js_get(http_route(&rig, GATE, 0), "route"), "[" TO("next.shop.svc", 100) "]");
    CHECK_JSON(js_at(js_array(http_route(&rig, GATE, 2), "route"), 3), TO("arm.shop.svc", 5));
    rig_status(&rig, "{'abort': true}");
    rig_converge(&rig);
    CHECK_JSON(js_get(rig_get(&rig, GATE), "spec.http"), "[" ABROAD "]");
}

TEST(elsewhere_only_the_rollouts_own_traffic_is_touched)
{
    static const char *const rows[][2] = {
        {"{'http': [" MAIN_100_0 "]}", "no stable destination"},
        {"{'http': [{'name': 'a', 'route': [" TO("x", 100) "]}, " ABROAD "]}", "ForeignRoute"},
        {"{'http': [{'name': 'b', 'redirect': {}}, " ABROAD "]}", "ForeignRoute"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_abroad(rows[i][0]);
        CHECK_HAS(rig_problem(&rig), rows[i][1]);
    }

    AUTO_RIG struct rig rig = rig_abroad("{'http': [" ABROAD "]}");
    rig_canary(&rig, "{'canaryService': 'x.edge'}");
    CHECK_HAS(rig_problem(&rig), "NotAllowed");
    rig_use_subsets(&rig, NULL, NULL, 0);
    js_set_string(js_object(rig_get(&rig, "DestinationRule shop/dr"), "spec"), "host", "x.edge");
    CHECK_HAS(rig_problem(&rig), "host \"x.edge\" is not a Service of namespace shop");
}

TEST(elsewhere_a_namesake_does_not_hold_up_an_abort)
{
    AUTO_RIG struct rig rig = rig_abroad("{'http': [" ABROAD "]}");
    rig_converge(&rig);
    json_object *namesake = test_json(PINNED("a", "next.other"));
    js_append(js_array(rig_get(&rig, GATE), "spec.http"), namesake);
    CHECK_HAS(rig_problem(&rig), "ForeignRoute");

    rig_status(&rig, "{'abort': true}");
    CHECK_STR(rig_converge(&rig), "V");
    CHECK_JSON(js_get(rig_get(&rig, GATE), "spec.http"),
               "[" ABROAD ", " PINNED("a", "next.other") "]");

    /* Left in place, this one would go on feeding the canary. */
    js_append(js_array(http_route(&rig, GATE, 1), "route"), test_json(TO("next.shop", 0)));
    CHECK_HAS(rig_problem(&rig), "ForeignRoute");
}

TEST(elsewhere_the_annotation_form_needs_consent)
{
    AUTO_RIG struct rig rig = rig_abroad("{'http': [" ABROAD "]}");
    rig_use_annotation(&rig);
    json_object *annotations =
        js_ensure_object(js_object(rig_get(&rig, GATE), "metadata"), "annotations");
    js_set_string(annotations, ALLOW_ROLLOUTS_ANNOTATION, "shops,*");
    CHECK_HAS(rig_problem(&rig), "does not list shop");
    js_set_string(annotations, ALLOW_ROLLOUTS_ANNOTATION, "other, shop");
    CHECK_STR(rig_converge(&rig), "V");
}

static void
repeat(json_object *array, const char *text, int times)
{
    while (times--) {
        js_append(array, test_json(text));
    }
}

TEST(long_lists_are_refused_in_few_words)
{
    AUTO_RIG struct rig rig = rig_create();
    rig_istio(&rig, "{'virtualService': {'routes': ['main']}}");
    json_object *http = js_array(rig_get(&rig, VS), "spec.http");
    repeat(js_array(js_at(http, 0), "route"), "{}", 300);
    CHECK_HAS(rig_problem(&rig), "more than 256 destinations");

    repeat(http, MAIN_100_0, 1000);
    rig_istio(&rig, "{'virtualService': {'tcpRoutes': [{}]}}");
    repeat(js_ensure_array(js_object(rig_get(&rig, VS), "spec"), "tcp"), "{}", 1000);
    CHECK_HAS(rig_problem(&rig), "more than 64 of its routes");
    CHECK(rig.routing.problems.count <= ROLLOUT_MAX_PROBLEMS);

    json_object *routing = js_object(rig.manifest, "spec.strategy.canary.trafficRouting");
    repeat(js_ensure_array(routing, "managedRoutes"), "{'name': 'a'}", 65);
    CHECK_HAS(rig_problem(&rig), "managedRoutes has more than 64");
    repeat(js_array(routing, "istio.virtualService.routes"), "'main'", 64);
    CHECK_HAS(rig_problem(&rig), "istio: routes has more than 64");
}

/* Steers 'routes' namesakes of 'route' in each of so many VirtualServices. */
static struct rig
rig_many(int services, int routes, const char *route)
{
    struct rig rig = rig_create();
    rig_canary(&rig, "{" MANAGED "}");
    rig_istio(&rig,
              "{'virtualService': null, 'virtualServices': [], 'steps': {'1': " HEADER_A "}}");
    for (int i = 0; i < services; i++) {
        AUTO_FREE char *name = xasprintf("vs%d", i);
        json_object *entry = test_json("{'routes': ['main']}");
        js_set_string(entry, "name", name);
        js_append(
            js_array(rig.manifest, "spec.strategy.canary.trafficRouting.istio.virtualServices"),
            entry);
        repeat(js_array(rig_put(&rig, KIND_VIRTUAL_SERVICE, "shop", name, "{'http': []}"),
                        "spec.http"),
               route, routes);
    }
    rig_use_annotation(&rig);
    return rig;
}

TEST(routes_are_bounded_over_all_virtual_services)
{
    AUTO_RIG struct rig within = rig_many(4, 64, MAIN_100_0), past = rig_many(5, 52, MAIN_100_0);
    CHECK_STR(rig_converge(&within), "VVVV");
    CHECK_HAS(rig_problem(&past),
              "OverBudget: VirtualService shop/vs4: with it, the Rollout steers more than 256");
}

TEST(arms_and_managed_routes_are_bounded_before_they_are_made)
{
    AUTO_RIG struct rig rig = rig_many(2, 60, MAIN_100_0);
    rig_status(&rig, "{'canary': {'currentExperiment': 'e', 'weights': {'additional': []}}}");
    for (int i = 0; i < 20; i++) {
        js_set_format(js_append_object(js_array(rig.manifest, "status.canary.weights.additional")),
                      "serviceName", "arm%d", i);
    }
    CHECK_HAS(rig_problem(&rig), "managed routes and arms take more than 3 MiB");

    rig_status(&rig, "{'canary': null, 'currentStepIndex': 1}");
    json_object *first = http_route(&rig, "VirtualService shop/vs0", 0);
    repeat(js_ensure_array(first, "match"), "{'port': 1}", 1000);
    CHECK_HAS(rig_problem(&rig), "managed routes and arms take more than 3 MiB");
    rig_status(&rig, "{'abort': true}");
    CHECK_STR(rig_problem(&rig), "");
}

TEST(objects_that_could_not_be_read_back_are_not_written)
{
    AUTO_RIG struct rig rig = rig_many(2, 1, MAIN_100_0);
    json_object *spec = js_object(rig_get(&rig, "VirtualService shop/vs0"), "spec");
    repeat(js_ensure_array(spec, "padding"), "{}", 15000);
    repeat(js_ensure_array(http_route(&rig, "VirtualService shop/vs1", 0), "padding"), "{}", 400);
    CHECK_STR(rig_converge(&rig), "VV");
    rig_status(&rig, "{'currentStepIndex': 1}");
    CHECK_HAS(rig_problem(&rig), "OverBudget: its Istio objects take more than the 12 MiB");
}
