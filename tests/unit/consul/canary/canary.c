#include "consul/canary/canary.h"

#include "tests/unit/k8s/argo/rig.h"

static const struct entry_owner owner = {CANARY_MANAGER, "cluster"};

struct canary_bench {
    struct rig rig;
    struct entry_cache *cache;
    struct canary_sight sight;
    struct canary_plan plan;
};

static void
canary_bench_clear(struct canary_bench *bench)
{
    canary_plan_clear(&bench->plan);
    canary_sight_clear(&bench->sight);
    entry_cache_destroy(bench->cache);
    rig_finish(&bench->rig);
}

#define AUTO_BENCH __attribute__((cleanup(canary_bench_clear)))

static void
store(struct canary_bench *bench, enum entry_kind kind, const char *text)
{
    AUTO_JSON json_object *json = test_json(text);
    struct config_entry *entry = entry_from_json(kind, json, &owner);
    entry_cache_set(bench->cache, kind, entry->key, entry);
    entry_unref(entry);
}

static struct canary_bench
bench_create(void)
{
    struct canary_bench bench = {.rig = rig_toy(), .cache = entry_cache_create(&owner)};
    rig_canary(&bench.rig,
               "{'trafficRouting': {'istio': null, 'managedRoutes': [{'name': 'a'}], 'plugins': "
               "{'meshlet/router': {'consul': {'service': 'cart'}}}},"
               " 'steps': [{'setWeight': 20}, " HEADER_STEP("a") ", " MIRROR_STEP("a") "]}");
    store(&bench, ENTRY_DEFAULTS,
          "{'Kind': 'service-defaults', 'Name': 'cart', 'Protocol': 'http'}");
    bench.sight.passing = test_json("{'old': 10, 'new': 2}");
    return bench;
}

static const struct canary_plan *
plan(struct canary_bench *bench, const char *intent)
{
    canary_plan_clear(&bench->plan);
    rig_intend(&bench->rig, intent);
    rig_plan(&bench->rig);
    struct routing_inputs inputs = {bench->rig.rollout, &bench->rig.replica_sets,
                                    .objects = &bench->rig.objects};
    bench->plan = canary_plan_make(
        &(struct canary_inputs){&inputs, owner, bench->cache, .sight = &bench->sight});
    return &bench->plan;
}

static void
write_all(struct canary_bench *bench)
{
    for (size_t i = 0; i < bench->plan.batch.count; i++) {
        struct config_entry *entry = bench->plan.batch.entries[i];
        entry_cache_set(bench->cache, entry->kind, entry->key, entry);
    }
}

TEST(a_split_is_in_force_only_once_the_chain_shows_it)
{
    AUTO_BENCH struct canary_bench bench = bench_create();
    REQUIRE(plan(&bench, "{'weight': 20}")->batch.count == 2);
    CHECK_HAS(bench.plan.batch.entries[1]->body,
              "{\"Weight\":20,\"ServiceSubset\":\"canary-new\"}");
    CHECK_STR(strmap_get(&bench.plan.batch.entries[0]->subsets, "canary-new"),
              "Service.Meta[\"rollout-hash\"] == \"new\" and Service.Meta[\"k8s-namespace\"] == "
              "\"shop\"");
    write_all(&bench);
    REQUIRE(plan(&bench, "{'weight': 20}")->changes.count == 1);
    CHECK_HAS(bench.plan.changes.items[0], "discovery chain");

    bench.sight.chain =
        test_json("{'Chain': {'StartNode': 's', 'Nodes': {'s': {'Splits': [{'Weight': 20, "
                  "'NextNode': 'b'}, {'Weight': 80, 'NextNode': 'a'}]},"
                  " 'a': {'Resolver': {'Target': 'x.y'}}, 'b': {'Resolver': {'Target': 'z'}}},"
                  " 'Targets': {'x.y': {'ServiceSubset': 'stable-old'}, 'z': {'ServiceSubset': "
                  "'canary-new'}}}}");
    CHECK_INT(plan(&bench, "{'weight': 20}")->changes.count, 0);
    CHECK_INT(bench.plan.routing.live_weight, 20);
    CHECK_STR(bench.plan.routing.live_canary, "new");
}

TEST(a_header_route_is_traffic_for_the_canary)
{
    AUTO_BENCH struct canary_bench bench = bench_create();
    CHECK_STR(plan(&bench, "{'weight': 20}")->routing.live_canary, "");
    bench.sight.chain =
        test_json("{'Chain': {'StartNode': 'r', 'Nodes': {'r': {'Routes': [{'NextNode': 'b'},"
                  " {'NextNode': 'a'}]},"
                  " 'a': {'Resolver': {'Target': 'y'}}, 'b': {'Resolver': {'Target': 'z'}}},"
                  " 'Targets': {'y': {'ServiceSubset': 'stable-old'}, 'z': {'ServiceSubset': "
                  "'canary-new'}}}}");
    CHECK_STR(plan(&bench, "{'weight': 0}")->routing.live_canary, "new");
    CHECK_INT(bench.plan.routing.live_weight, 0);

    js_set_string(js_object(bench.sight.chain, "Chain.Targets.z"), "Service", "another");
    CHECK_STR(plan(&bench, "{'weight': 0}")->routing.live_canary, "");
}

/* A chain that sends everything to stable, but for requests with this header, if any. */
static void
show_header(struct canary_bench *bench, const char *header)
{
    AUTO_FREE char *text = xasprintf(
        "{'Chain': {'StartNode': '%s', 'Nodes': {'r': {'Routes': [{'NextNode': 'b', 'Definition':"
        " {'Match': {'HTTP': {'Header': [%s]}}}}, {'NextNode': 'a'}]},"
        " 'a': {'Resolver': {'Target': 'y'}}, 'b': {'Resolver': {'Target': 'z'}}},"
        " 'Targets': {'y': {'ServiceSubset': 'stable-old'}, 'z': {'ServiceSubset': "
        "'canary-new'}}}}",
        header ? "r" : "a", str_or(header, ""));
    json_object_put(bench->sight.chain);
    bench->sight.chain = test_json(text);
}

TEST(a_header_route_and_its_removal_are_in_force_only_once_the_chain_shows_them)
{
    static const char routed[] = "{'managedRoutes': [{'name': 'a', 'step': 1}]}";
    AUTO_BENCH struct canary_bench bench = bench_create();
    REQUIRE(plan(&bench, routed)->batch.count == 3);
    write_all(&bench);
    show_header(&bench, NULL);
    CHECK_INT(plan(&bench, routed)->changes.count, 1);
    show_header(&bench, "{'Name': 'h', 'Exact': 'older'}");
    CHECK_INT(plan(&bench, routed)->changes.count, 1);
    show_header(&bench, "{'Name': 'h', 'Exact': 'x'}");
    CHECK_INT(plan(&bench, routed)->changes.count, 0);
    js_set_string(js_object(bench.sight.chain, "Chain.Targets.z"), "ServiceSubset", "canary-past");
    CHECK_INT(plan(&bench, routed)->changes.count, 1);
    show_header(&bench, "{'Name': 'h', 'Exact': 'x'}");

    entry_cache_set(bench.cache, ENTRY_ROUTER, "service-router/cart", NULL);
    plan(&bench, "{}");
    write_all(&bench);
    CHECK_INT(plan(&bench, "{}")->changes.count, 1);
    show_header(&bench, NULL);
    CHECK_INT(plan(&bench, "{}")->changes.count, 0);

    rig_status(&bench.rig, "{'abort': true}");
    rig_scale(&bench.rig, "new", 0, 0);
    entry_cache_set(bench.cache, ENTRY_SPLITTER, "service-splitter/cart", NULL);
    entry_cache_set(bench.cache, ENTRY_RESOLVER, "service-resolver/cart", NULL);
    CHECK_INT(plan(&bench, "{}")->changes.count, 1);
    json_object_put(STEAL(bench.sight.chain));
    CHECK_INT(plan(&bench, "{}")->changes.count, 0);
}

TEST(weight_waits_until_enough_instances_pass)
{
    AUTO_BENCH struct canary_bench bench = bench_create();
    js_set_int(bench.sight.passing, "new", 1);
    REQUIRE(plan(&bench, "{'weight': 20}")->routing.decision.hold);
    CHECK_INT(bench.plan.routing.decision.hold->reason, REASON_AWAITING_INSTANCES);
    CHECK_INT(plan(&bench, "{'weight': 19}")->batch.count, 2);

    js_set_int(bench.sight.passing, "old", 5);
    CHECK_INT(plan(&bench, "{'weight': 0}")->batch.count, 2);
    js_set_int(bench.sight.passing, "old", 4);
    CHECK_INT(plan(&bench, "{'weight': 0}")->batch.count, 0);
}

TEST(without_stable_pods_a_split_begins_only_if_it_cuts_no_one_off)
{
    AUTO_BENCH struct canary_bench bench = bench_create();
    rig_scale(&bench.rig, "old", 10, 0);
    js_set_int(bench.sight.passing, "old", 0);
    for (int canary = 0; canary <= 2; canary += 2) {
        rig_scale(&bench.rig, "new", 2, canary);
        js_set_int(bench.sight.passing, CANARY_OTHERS, 1);
        CHECK_INT(plan(&bench, "{}")->batch.count, 0);
        js_set_int(bench.sight.passing, CANARY_OTHERS, 0);
        CHECK_INT(plan(&bench, "{}")->batch.count, 2);
        CHECK_INT(bench.plan.routing.decision.weight, 10 * canary);
    }
}

TEST(a_subset_stays_while_the_splitter_names_it)
{
    AUTO_BENCH struct canary_bench bench = bench_create();
    plan(&bench, "{'weight': 20}");
    write_all(&bench);
    rig_status(&bench.rig, "{'currentPodHash': 'third'}");
    REQUIRE(plan(&bench, "{'canaryHash': 'third'}")->batch.count == 2);
    CHECK(strmap_get(&bench.plan.batch.entries[0]->subsets, "canary-new") != NULL);
    CHECK_HAS(bench.plan.batch.entries[0]->body,
              "\"canary-new\":{\"Service\":\"cart\",\"ServiceSubset\":\"any\"}");
    write_all(&bench);
    REQUIRE(plan(&bench, "{'canaryHash': 'third'}")->batch.count == 2);
    CHECK(!strmap_get(&bench.plan.batch.entries[0]->subsets, "canary-new"));
}

TEST(a_hold_or_a_problem_keeps_the_entries_and_rest_drops_them)
{
    AUTO_BENCH struct canary_bench bench = bench_create();
    plan(&bench, "{'weight': 0}");
    write_all(&bench);
    const struct config_entry *splitter = entry_cache_find(bench.cache, ENTRY_SPLITTER, "cart");

    REQUIRE(plan(&bench, "{'managedRoutes': [{'name': 'a', 'step': 2}]}")->routing.problems.count);
    CHECK_HAS(bench.plan.routing.problems.items[0].message, "cannot mirror");
    CHECK(!canary_drops(&bench.plan, "shop/web", splitter));

    js_set_int(bench.sight.passing, "new", 0);
    REQUIRE(plan(&bench, "{'managedRoutes': [{'name': 'a', 'step': 1}]}")->routing.decision.hold);
    CHECK(!bench.plan.batch.count && !canary_drops(&bench.plan, "shop/web", splitter));

    rig_status(&bench.rig, "{'abort': true}");
    CHECK_INT(plan(&bench, "{}")->batch.count, 2);
    rig_scale(&bench.rig, "new", 0, 0);
    CHECK(canary_drops(plan(&bench, "{}"), "shop/web", splitter));
    CHECK(!canary_drops(&bench.plan, "shop/other", splitter));
}

TEST(another_rollouts_entry_is_foreign)
{
    AUTO_BENCH struct canary_bench bench = bench_create();
    store(&bench, ENTRY_SPLITTER,
          "{'Kind': 'service-splitter', 'Name': 'cart', 'Meta': {'managed-by': 'meshlet-rollouts', "
          "'meshlet-cluster': 'cluster', 'meshlet-uses-0': 'shop/other'}}");
    REQUIRE(plan(&bench, "{'weight': 20}")->routing.problems.count);
    CHECK_INT(bench.plan.routing.problems.items[0].code, REASON_FOREIGN_ENTRY);
    CHECK_INT(bench.plan.batch.count, 0);
}
