/* Random Rollouts against random VirtualServices.  A failure names its seed. */
#include <stdio.h>

#include "k8s/objects/workload.h"
#include "k8s/util/backoff.h"
#include "tests/unit/istio/rig.h"

#define SEEDS 600
#define VS "VirtualService shop/vs"
#define DR "DestinationRule shop/dr"

/* Every route and destination that is not ours to remove has this field, with a unique value. */
#define MARK "x-mark"

struct world {
    struct rig rig;
    struct rng rng;
    int seed, marks;
    bool subsets;
};

#define EXPECT(world, condition)                                                                   \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "seed %d: %s\n", (world)->seed, #condition);                           \
            CHECK(condition);                                                                      \
        }                                                                                          \
    } while (0)

static int
draw(struct world *world, int low, int high)
{
    return (int) rng_between(&world->rng, low, high);
}

static bool
chance(struct world *world, int percent)
{
    return draw(world, 1, 100) <= percent;
}

static json_object *
marked(struct world *world, const char *text)
{
    json_object *object = test_json(text);
    js_set_int(object, MARK, ++world->marks);
    return object;
}

static void
shuffle(struct world *world, json_object *array)
{
    for (size_t i = js_length(array); i > 1; i--) {
        size_t j = (size_t) draw(world, 0, (int) i - 1);
        js_append(array, json_object_get(js_at(array, j)));
        json_object_array_del_idx(array, j, 1);
    }
}

static void
add_entry(struct world *world, json_object *entries, const char *host, const char *subset,
          int weight)
{
    static const char *const domains[] = {"", ".shop", ".shop.svc.cluster.local"};
    json_object *entry = marked(world, "{'headers': {'request': {'remove': ['x']}}}");
    json_object *destination = js_ensure_object(entry, "destination");
    js_set_format(destination, "host", "%s%s", host, domains[draw(world, 0, 2)]);
    js_set_nonempty(destination, "subset", subset);
    if (weight || chance(world, 50)) {
        js_set_int(entry, "weight", weight);
    }
    js_append(entries, entry);
}

static json_object *
steered_route(struct world *world, const char *text)
{
    json_object *route = marked(world, text);
    json_object *entries = js_ensure_array(route, "route");
    bool subsets = world->subsets;
    js_set_bool(route, "x-steered", true);
    add_entry(world, entries, subsets ? "web" : "live", subsets ? "s" : NULL, draw(world, -9, 120));
    add_entry(world, entries, subsets ? "web" : "next", subsets ? "c" : NULL, draw(world, 0, 100));
    if (chance(world, 40)) {
        add_entry(world, entries, "foreign", NULL, chance(world, 10) ? 10 : 0);
    }
    if (subsets && chance(world, 40)) {
        add_entry(world, entries, "foreign", "extra", draw(world, 0, 30));
    }
    shuffle(world, entries);
    return route;
}

static void
make_virtual_service(struct world *world)
{
    json_object *spec = js_object(rig_vs(&world->rig, "{'hosts': ['web'], 'x': [null]}"), "spec");
    json_object *http = js_ensure_array(spec, "http");
    js_append(http, steered_route(world, "{'name': 'main', 'match': [{'withoutHeaders': {}}]}"));
    js_append(http, steered_route(world, "{'name': 'second', 'timeout': '1s'}"));
    for (int n = draw(world, 0, 3); n--;) {
        js_append(http, marked(world, chance(world, 50) ? "{'redirect': {'uri': '/'}}"
                                                        : "{'name': 'other', " SPLIT_3_4 "}"));
    }
    for (int n = draw(world, 0, 3); n--;) {
        js_append(http, test_json(chance(world, 50) ? "{'name': 'a'}" : "{'name': 'b'}"));
    }
    shuffle(world, http);
    if (chance(world, 40)) {
        js_append(js_ensure_array(spec, "tcp"), steered_route(world, "{'match': [{'port': 1}]}"));
    }
    if (chance(world, 40)) {
        js_append(js_ensure_array(spec, "tls"), steered_route(world, "{}"));
    }
}

static void
make_rollout(struct world *world)
{
    static const char *const steps[] = {
        "{'setWeight': 10}",
        "{'setWeight': 45}",
        "{'pause': {}}",
        HEADER_A,
        HEADER_B,
        MIRROR_B,
        "{'setHeaderRoute': {'name': 'a'}}",
    };
    static const char *const hashes[] = {NULL, "old", "new", "gone"};
    struct rig *rig = &world->rig;
    rig_canary(rig, "{'trafficRouting': {'managedRoutes': [{'name': 'b'}, {'name': 'a'}]},"
                    " 'steps': [], 'replicaProgressThreshold': {'type': 'Pods', 'value': 2}}");
    for (int n = draw(world, 0, 6); n--;) {
        js_append(js_array(rig->manifest, "spec.strategy.canary.steps"),
                  test_json(steps[draw(world, 0, (int) ARRAY_SIZE(steps) - 1)]));
    }
    rig_istio(rig, "{'virtualService': {'routes': ['main', 'second']}}");
    if (world->subsets) {
        const char *stable = hashes[draw(world, 0, 3)];
        rig_use_subsets(rig, stable, hashes[draw(world, 0, 3)], 0);
        rig_istio(rig, "{'destinationRule': {'additionalSubsetNames': ['extra']}}");
        js_append(js_array(rig_get(rig, DR), "spec.subsets"), marked(world, "{'name': 'third'}"));
    }
    if (chance(world, 30)) {
        rig_use_annotation(rig);
    }
}

static void
make_status(struct world *world)
{
    struct rig *rig = &world->rig;
    json_object *status = js_object(rig->manifest, "status");
    js_set_int(status, "currentStepIndex", draw(world, 0, 6));
    js_set_bool(status, "abort", chance(world, 15));
    js_set_bool(status, "promoteFull", chance(world, 10));
    js_set_string(status, "currentPodHash", chance(world, 15) ? "old" : "new");
    rig_status(rig, chance(world, 70) ? "{'canary': null}"
                                      : "{'canary': {'currentExperiment': 'e', 'weights': "
                                        "{'additional': [{'serviceName': 'arm', 'weight': 7, "
                                        "'podTemplateHash': 'h'}]}}}");
    rig_scale(rig, "old", 10, chance(world, 80) ? 10 : draw(world, 0, 9));
    rig_scale(rig, "new", 5, draw(world, 0, 5));
}

/* A managed route may be a copy of a steered one, mark and all. */
static bool
is_marked(json_object *item)
{
    return js_field(item, MARK) && !js_is(item, "name", "a") && !js_is(item, "name", "b");
}

static void
keep_marked(json_object *array)
{
    for (size_t i = js_length(array); i--;) {
        if (!is_marked(js_at(array, i))) {
            json_object_array_del_idx(array, i, 1);
        }
    }
}

static const char *const protocols[] = {"http", "tls", "tcp"};

/* A copy of a VirtualService's spec without all that is ours. */
static json_object *
foreign_part(json_object *object)
{
    json_object *spec = js_copy(js_object(object, "spec"));
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        keep_marked(js_array(spec, protocols[i]));
        JS_FOR_EACH (route, js_array(spec, protocols[i])) {
            json_object *entries = js_field(route, "x-steered") ? js_array(route, "route") : NULL;
            keep_marked(entries);
            JS_FOR_EACH (entry, entries) {
                if (!str_starts(js_string(entry, "destination.host"), "foreign")) {
                    js_unset(entry, "weight");
                }
            }
        }
    }
    return spec;
}

static void
check_weights(struct world *world, json_object *object)
{
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        JS_FOR_EACH (route, js_array(js_object(object, "spec"), protocols[i])) {
            int64_t sum = 0, least = 0;
            JS_FOR_EACH (entry, js_array(route, "route")) {
                sum += js_int(entry, "weight", 0);
                least = MIN(least, js_int(entry, "weight", 0));
            }
            if (js_field(route, "x-steered") || !is_marked(route)) {
                EXPECT(world, sum == 100 && least == 0);
            }
        }
    }
}

/* A subset is only ever pointed at pods that are there, and the third one stays. */
static void
check_rule(struct world *world, json_object *now)
{
    json_object *before = js_array(rig_get(&world->rig, DR), "spec.subsets");
    json_object *after = js_array(now, "spec.subsets");
    for (size_t i = 0; i < 2; i++) {
        const char *hash = js_string(js_at(after, i), "labels." ROLLOUT_HASH_LABEL);
        const struct replica_set *set = dict_get(&world->rig.replica_sets, hash);
        EXPECT(world, js_equal(js_at(before, i), js_at(after, i)) || (set && set->available));
    }
    EXPECT(world, js_equal(js_at(before, 2), js_at(after, 2)));
}

/* Returns true if it wrote. */
static bool
play_round(struct world *world)
{
    struct rig *rig = &world->rig;
    make_status(world);
    AUTO_JSON json_object *input = js_copy(rig_get(rig, VS));
    AUTO_JSON json_object *foreign = foreign_part(input);
    const struct routing *routing = rig_plan(rig);
    EXPECT(world, js_equal(input, rig_get(rig, VS)));
    if (routing->problems.count || routing->decision.hold) {
        EXPECT(world, !routing->n_writes);
        return false;
    }

    for (size_t i = 0; i < routing->n_writes; i++) {
        const struct routing_write *write = &routing->writes[i];
        if (str_eq(write->target->key, DR)) {
            check_rule(world, write->object);
        } else {
            AUTO_JSON json_object *still_foreign = foreign_part(write->object);
            EXPECT(world, js_equal(foreign, still_foreign));
            check_weights(world, write->object);
        }
    }
    int decided = routing->decision.weight;
    bool wrote = *rig_write(rig) != '\0';
    check_weights(world, rig_get(rig, VS));
    EXPECT(world, !rig_plan(rig)->n_writes && !rig->routing.problems.count);
    EXPECT(world, rig->routing.live_weight == decided);
    return wrote;
}

TEST(weights_add_up_foreign_content_survives_and_a_second_pass_is_idle)
{
    int written = 0;
    for (int seed = 1; seed <= SEEDS; seed++) {
        struct world world = {.rig = rig_create(), .rng = {(uint64_t) seed}, .seed = seed};
        world.subsets = chance(&world, 50);
        make_rollout(&world);
        make_virtual_service(&world);
        for (int round = 0; round < 3; round++) {
            written += play_round(&world);
        }
        rig_finish(&world.rig);
    }
    CHECK(written > SEEDS);
}
