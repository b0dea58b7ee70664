/* Modes, the annotation, and the index. */
#include "k8s/argo/index.h"
#include "tests/unit/k8s/argo/rig.h"

static const char *
mode(struct rig *rig, enum routing_mode node_mode)
{
    rig_plan(rig);
    return routing_mode_name(rollout_mode(rig->rollout, node_mode));
}

TEST(modes)
{
    AUTO_RIG struct rig rig = rig_toy();
    CHECK_STR(mode(&rig, MODE_GUARD), "guard");
    CHECK_STR(mode(&rig, MODE_DRIVE), "drive");
    rig_annotation(&rig, ROLLOUT_MODE_ANNOTATION, "drive");
    CHECK_STR(mode(&rig, MODE_GUARD), "drive");
    CHECK_STR(mode(&rig, MODE_OBSERVE), "observe");
    CHECK_STR(mode(&rig, MODE_OFF), "off");
    rig_annotation(&rig, ROLLOUT_MODE_ANNOTATION, "off");
    CHECK_STR(mode(&rig, MODE_OBSERVE), "off");
    rig_annotation(&rig, ROLLOUT_MODE_ANNOTATION, "Drive");
    CHECK_HAS(rig_problem(&rig), "InvalidRoutingMode: meshlet.io/routing-mode is \"Drive\"");

    rig_use_annotation(&rig);
    CHECK_STR(mode(&rig, MODE_GUARD), "drive");
    CHECK_STR(mode(&rig, MODE_OBSERVE), "observe");
    rig_annotation(&rig, ROLLOUT_ROUTER_ANNOTATION, NULL);
    CHECK_STR(mode(&rig, MODE_DRIVE), "none");
    CHECK_STR(rig_problem(&rig), "");
}

TEST(strategies_that_cannot_work)
{
    static const char *const rows[][2] = {
        {"{'trafficRouting': null}", "ConflictingRouting: meshlet.io/istio needs a canary"},
        {"{'trafficRouting': {'istio': {'virtualService': {'name': 'vs'}}}}", "router \"istio\""},
        {"{'trafficRouting': {'nginx': {}}}", "router \"nginx\""},
        {"{'dynamicStableScale': true}", "cannot go with dynamicStableScale"},
        {"{'trafficRouting': {'maxTrafficWeight': 1000}}", "maxTrafficWeight is 1000"},
        {"{'canaryService': null}", "nothing tells stable from canary"},
        {"{'canaryService': 'live'}", "nothing tells stable from canary"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_toy();
        rig_use_annotation(&rig);
        rig_canary(&rig, rows[i][0]);
        CHECK_HAS(rig_problem(&rig), rows[i][1]);
    }
}

#define NAMED "virtualService: {name: vs}\n"

TEST(malformed_annotations)
{
    static const char *const rows[][2] = {
        {"", "InvalidAnnotation: meshlet.io/istio: "},
        {"virtualService: {name", "line "},
        {"true", "want a value of type object"},
        {"{}", "want either virtualService or virtualServices"},
        {NAMED "virtualServices: [{name: b}]", "want either"},
        {"virtualService: vs", "virtualService: want a value of type object, not \"vs\""},
        {"virtualService: {name: vs, route: [a]}", "unknown field \"route\""},
        {"virtualService: {name: vs, routes: a}", "routes: want a value of type array"},
        {"virtualServices: [null]", "virtualServices: want a value of type object"},
        {"virtualService: {name: vs, tcpRoutes: [{port: x}]}", "port: want a value of type int"},
        {"virtualService: {name: ../vs}", "\"../vs\" does not name a VirtualService"},
        {"virtualService: {name: vs.}", "\"vs.\" does not name"},
        {NAMED "destinationRule: {name: dr}", "wants a stableSubsetName"},
        {NAMED "steps: [a]", "steps: want a value of type object"},
        {NAMED "steps: {first: {}}", "\"first\" is not a step index"},
        {NAMED "steps: {0: {setWeight: 5}}", "unknown field \"setWeight\""},
        {NAMED "steps: {3: {setHeaderRoute: {name: a, matches: []}}}", "field \"matches\""},
        {NAMED "steps: {3: {setHeaderRoute: {name: a, match: [{name: h}]}}}", "field \"name\""},
        {NAMED "steps: {3: {setMirrorRoute: {name: a, percent: 5}}}", "field \"percent\""},
        {NAMED "steps: {3: {setMirrorRoute: {name: a, match: [{uri: {}}]}}}", "field \"uri\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_toy();
        rig_use_annotation(&rig);
        rig_annotation(&rig, ROLLOUT_ROUTER_ANNOTATION, rows[i][0]);
        CHECK_HAS(rig_problem(&rig), rows[i][1]);
    }
}

TEST(a_malformed_step_does_not_hold_up_an_abort)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_use_annotation(&rig);
    rig_annotation(&rig, ROLLOUT_ROUTER_ANNOTATION, NAMED "steps: {3: {setHeaderRoute: [a]}}");
    rig_toy_set(&rig, 20);
    CHECK_HAS(rig_problem(&rig), "InvalidAnnotation");
    rig_status(&rig, "{'abort': true}");
    CHECK_STR(rig_converge(&rig), "V");
}

TEST(ping_pong)
{
    AUTO_RIG struct rig rig = rig_toy();
    rig_canary(&rig, "{'pingPong': {'pingService': 'ping', 'pongService': 'pong'}}");
    rig_plan(&rig);
    CHECK_STR(rig.rollout->stable_service, "live");
    rig_canary(&rig, "{'stableService': '', 'canaryService': null}");
    rig_plan(&rig);
    CHECK_STR(rig.rollout->stable_service, "pong");
    rig_status(&rig, "{'canary': {'stablePingPong': 'ping'}}");
    rig_plan(&rig);
    CHECK_STR(rig.rollout->stable_service, "ping");
    CHECK_STR(rig.rollout->canary_service, "pong");
}

static void
load(struct node_cache *cache, const char *text)
{
    AUTO_JSON json_object *object = test_json(text);
    CHECK(node_cache_load(cache, object));
}

static struct index_entry
lookup(struct rig *rig, const struct node_cache *cache, bool require_sidecar)
{
    AUTO_STRLIST struct strlist allow = {0}, deny = {0};
    strlist_add(&allow, "*");
    strlist_add(&deny, "denied");
    struct rollout_options options = {MODE_GUARD, "id", "stage", require_sidecar, &allow, &deny};
    rig_plan(rig);
    return index_lookup(rig->rollout, cache, &options);
}

TEST(identity_and_environment)
{
    AUTO_RIG struct rig rig = rig_toy();
    struct node_cache *cache = node_cache_create();
    CHECK(!lookup(&rig, cache, false).identity);
    CHECK_STR(lookup(&rig, cache, false).env, "default");
    rig_patch(&rig, "spec", "{'template': {'metadata': {'labels': {'id': 'a', 'stage': 'qa'}}}}");
    CHECK_STR(lookup(&rig, cache, false).identity, "a");
    CHECK_STR(lookup(&rig, cache, false).env, "qa");

    rig_patch(&rig, "spec", "{'template': null, 'workloadRef': {}}");
    CHECK(!lookup(&rig, cache, true).ignored);
    load(cache, "{'kind': 'Pod', 'metadata': {'namespace': 'shop', 'name': 'p', 'labels':"
                " {'id': 'b', 'rollouts-pod-template-hash': 'old'}, 'ownerReferences':"
                " [{'kind': 'ReplicaSet', 'name': 'web-old', 'controller': true}]}}");
    CHECK_STR(lookup(&rig, cache, false).identity, "b");
    CHECK_HAS(lookup(&rig, cache, true).ignored, "require_sidecar");
    CHECK(!index_pod(cache, "shop", "web", "another-node"));
    CHECK(!index_pod(cache, "shop", "we", NULL));
    node_cache_destroy(cache);
}

TEST(ignore_rules)
{
    static const char *const rows[][2] = {
        {"{'metadata': {'namespace': 'denied'}}", "out of scope"},
        {"{'metadata': {'namespace': 'kube-system'}}", "out of scope"},
        {"{'metadata': {'namespace': 'marked'}}", "its Namespace has"},
        {"{'metadata': {'annotations': {'admiral.io/ignore': 'true'}}}", "it has the annotation"},
        {"{'spec': {'template': {'metadata': {'labels': {'admiral-ignore': 'true'}}}}}", "label"},
        {"{}", "require_sidecar"},
        {"{'spec': {'template': {'metadata': {'labels': {'sidecar.istio.io/inject': 'true'}}}}}",
         "(indexed)"},
        {"{'spec': {'template': {'metadata': {'labels': {'sidecar.istio.io/inject': 'false'},"
         " 'annotations': {'sidecar.istio.io/inject': 'true'}}}}}",
         "require_sidecar"},
        {"{'spec': {'template': {'metadata': {'labels': {'admiral-ignore': 'false'},"
         " 'annotations': {'sidecar.istio.io/inject': 'true'}}}}}",
         "(indexed)"},
    };
    struct node_cache *cache = node_cache_create();
    load(cache, "{'kind': 'Namespace', 'metadata': {'name': 'marked',"
                " 'annotations': {'admiral.io/ignore': 'true'}}}");
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_RIG struct rig rig = rig_toy();
        rig_patch(&rig, "", rows[i][0]);
        CHECK_HAS(str_or(lookup(&rig, cache, true).ignored, "(indexed)"), rows[i][1]);
    }
    node_cache_destroy(cache);
}

#define SERVICE(ns, name, selector)                                                                \
    "{'kind': 'Service', 'metadata': {'namespace': '" ns "', 'name': '" name "'},"                 \
    " 'spec': {'selector': {" selector "}}}"

TEST(services_that_match)
{
    AUTO_RIG struct rig rig = rig_toy();
    struct node_cache *cache = node_cache_create();
    load(cache, SERVICE("shop", "root", "'app': 'web'"));
    load(cache, SERVICE("shop", "live", "'app': 'web', 'rollouts-pod-template-hash': 'x'"));
    load(cache, SERVICE("shop", "hash-alone", "'rollouts-pod-template-hash': 'old'"));
    load(cache, SERVICE("shop", "narrower", "'app': 'web', 'tier': ''"));
    load(cache, SERVICE("shop", "empty", ""));
    load(cache, SERVICE("other", "abroad", "'app': 'web'"));
    rig_plan(&rig);
    AUTO_STRLIST struct strlist names = {0};
    index_services(rig.rollout, cache, &names);
    AUTO_FREE char *joined = strlist_join(&names, ",");
    CHECK_STR(joined, "live,root");
    node_cache_destroy(cache);
}
