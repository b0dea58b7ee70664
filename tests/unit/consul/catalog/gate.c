#include "consul/catalog/gate.h"

#include "k8s/json/js.h"
#include "tests/unit/consul/catalog/rig.h"
#include "tests/unit/harness.h"

#define LISTENER(status) CHECK_ON("proxy", "l", "Proxy Public Listener", status)
#define ALIAS(status) CHECK_ON("proxy", "a", "Destination Alias", status)
#define PASSING SERF "," TTL("passing")

static struct gate_input
registered(const struct catalog_rig *rig)
{
    return (struct gate_input){.pod = node_cache_pod(rig->cache, "shop/p"),
                               .verdict.kind = VERDICT_REGISTERED,
                               .comparison = &rig->comparison};
}

#define EXPECT(input, wanted, why)                                                                 \
    do {                                                                                           \
        struct gate_input given = input;                                                           \
        AUTO_GATE_DECISION struct gate_decision decision = gate_decide(&given);                    \
        CHECK_INT(decision.state, wanted);                                                         \
        CHECK_STR(reason_name(decision.reason), why);                                              \
    } while (0)

TEST(it_opens_on_what_the_catalog_shows_of_this_very_pod)
{
    CATALOG_RIG;
    EXPECT(registered(rig), GATE_OPEN, "Registered");
    rig_catalog_has(rig, WEB, SERF);
    EXPECT(registered(rig), GATE_WAITING, "NotInCatalog");
    rig_catalog_has(rig, WEB_WITH(META_OF("u0")), PASSING);
    EXPECT(registered(rig), GATE_WAITING, "NotInCatalog");
    rig_catalog_has(rig, WEB, PASSING "," CHECK_ON("web", "tcp", "TCP", "warning"));
    EXPECT(registered(rig), GATE_WAITING, "CheckNotPassing");
    rig_catalog_has(rig, WEB, PASSING "," CHECK_ON("", "disk", "disk", "critical"));
    EXPECT(registered(rig), GATE_WAITING, "CheckNotPassing");

    rig_catalog_has(rig, WEB, PASSING);
    rig_pod_is(rig, "u2", "{'type': 'ContainersReady', 'status': 'True'}");
    EXPECT(registered(rig), GATE_WAITING, "NotInCatalog");
}

TEST(a_proxy_counts_and_maintenance_does_not)
{
    CATALOG_RIG;
    rig_agent_has(rig, WEB "," PROXY, TTL("passing"));
    EXPECT(registered(rig), GATE_WAITING, "NotInCatalog");
    rig_catalog_has(rig, WEB "," PROXY, PASSING);
    EXPECT(registered(rig), GATE_WAITING, "NotInCatalog");
    rig_catalog_has(rig, WEB "," PROXY, PASSING "," LISTENER("critical") "," ALIAS("passing"));
    EXPECT(registered(rig), GATE_WAITING, "CheckNotPassing");

#define ALIAS_DOWN PASSING "," LISTENER("passing") "," ALIAS("critical")
    rig_catalog_has(rig, WEB "," PROXY, ALIAS_DOWN);
    EXPECT(registered(rig), GATE_WAITING, "CheckNotPassing");
    rig_catalog_has(rig, WEB "," PROXY,
                    ALIAS_DOWN "," CHECK_ON("", "_node_maintenance", "M", "critical"));
    EXPECT(registered(rig), GATE_OPEN, "Registered");
    rig_catalog_has(rig, WEB "," PROXY,
                    ALIAS_DOWN "," CHECK_ON("web", "_service_maintenance:web", "M", "critical"));
    EXPECT(registered(rig), GATE_OPEN, "Registered");
}

static void
load(struct catalog_rig *rig, const char *text)
{
    AUTO_JSON json_object *object = test_json(text);
    CHECK(node_cache_load(rig->cache, object));
}

#define SLICED "{'ID': 'shop_p_web', 'Service': 'web', " META_OF("u1") "}"
#define SLICED_TTL(status)                                                                         \
    CHECK_ON("shop_p_web", "shop/shop_p_web/kubernetes-health-check", "Kubernetes Health Check",   \
             status)
#define CRITICAL SLICED_TTL("critical")
#define SLICE(ready)                                                                               \
    "{'kind': 'EndpointSlice', 'metadata': {'namespace': 'shop', 'name': 's',"                     \
    " 'labels': {'kubernetes.io/service-name': 'web'}}, 'endpoints': [{"                           \
    " 'targetRef': {'kind': 'Pod', 'name': 'p'}, 'conditions': {'ready': " ready "}}]}"

TEST(it_does_not_wait_for_a_slice_that_may_be_waiting_for_it)
{
    CATALOG_RIG;
    rig_agent_has(rig, SLICED, CRITICAL);
    rig_catalog_has(rig, SLICED, SERF "," CRITICAL);
    EXPECT(registered(rig), GATE_WAITING, "CheckNotPassing");

    load(rig, "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'web'}}");
    load(rig, SLICE("false"));
    EXPECT(registered(rig), GATE_OPEN, "Registered");
    rig_catalog_has(rig, "", SERF);
    EXPECT(registered(rig), GATE_WAITING, "NotInCatalog");
}

TEST(it_does_not_say_that_clients_find_a_pod_whose_slice_is_not_ready)
{
    CATALOG_RIG;
    rig_agent_has(rig, SLICED, CRITICAL);
    rig_catalog_has(rig, SLICED, SERF "," CRITICAL);
    load(rig, "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'web'}}");
    load(rig, SLICE("false"));
    struct gate_input input = registered(rig);
    AUTO_GATE_DECISION struct gate_decision unready = gate_decide(&input);
    CHECK_HAS(unready.message, "its check follows an EndpointSlice that says it is not ready");

    load(rig, SLICE("true"));
    rig_agent_has(rig, SLICED, SLICED_TTL("passing"));
    rig_catalog_has(rig, SLICED, SERF "," SLICED_TTL("passing"));
    AUTO_GATE_DECISION struct gate_decision ready = gate_decide(&input);
    CHECK_STR(ready.message, "Consul's clients can find the pod");
}

TEST(what_holds_it_comes_in_order)
{
    CATALOG_RIG;
    struct gate_input input = registered(rig);
    input.verdict.kind = VERDICT_PENDING;
    EXPECT(input, GATE_WAITING, "NotInCatalog");
    input = registered(rig);
    input.comparison = NULL;
    EXPECT(input, GATE_WAITING, "NotInCatalog");
    input.verdict = (struct pod_verdict){VERDICT_BLOCKED, REASON_NAME_CONFLICT, "taken"};
    EXPECT(input, GATE_BLOCKED, "NameConflict");

    input = registered(rig);
    input.obstacle = (struct obstacle){REASON_NO_CONSUL_LEADER, "no leader"};
    EXPECT(input, GATE_OBSTRUCTED, "NoConsulLeader");
    input.pod = rig_pod_is(rig, "u1", "");
    EXPECT(input, GATE_UNREADY, "PodNotReady");
    input.verdict = (struct pod_verdict){VERDICT_UNWANTED, REASON_NONE, "no Service"};
    EXPECT(input, GATE_OPEN, "NotToBeRegistered");
}

TEST(false_is_written_only_over_the_version_that_was_seen_and_never_over_true)
{
    CATALOG_RIG;
    char message[] = "why";
    struct gate_decision closed = {GATE_WAITING, REASON_NOT_IN_CATALOG, message};
    struct gate_decision open = {GATE_OPEN, REASON_REGISTERED, message};
    const struct pod *pod = rig_pod_is(rig, "u1",
                                       "{'type': 'meshlet.io/registered', 'status': 'False',"
                                       " 'lastTransitionTime': '1970-01-01T00:00:01Z'}");
    AUTO_JSON json_object *closing = gate_patch(pod, &closed, 9000);
    CHECK_JSON(closing, "{'metadata': {'uid': 'u1', 'resourceVersion': '7'}, 'status': {"
                        "'conditions': [{'type': 'meshlet.io/registered', 'status': 'False',"
                        " 'reason': 'NotInCatalog', 'message': 'why',"
                        " 'lastTransitionTime': '1970-01-01T00:00:01Z'}]}}");
    AUTO_JSON json_object *opening = gate_patch(pod, &open, 9000);
    CHECK_JSON(opening, "{'metadata': {'uid': 'u1'}, 'status': {"
                        "'conditions': [{'type': 'meshlet.io/registered', 'status': 'True',"
                        " 'reason': 'Registered', 'message': 'why',"
                        " 'lastTransitionTime': '1970-01-01T00:00:09Z'}]}}");

    pod = rig_pod_is(rig, "u1",
                     "{'type': 'meshlet.io/registered', 'status': 'False',"
                     " 'reason': 'NotInCatalog', 'message': 'why'}");
    CHECK(!gate_patch(pod, &closed, 0));
    pod = rig_pod_is(rig, "u1", "{'type': 'meshlet.io/registered', 'status': 'True'}");
    CHECK(!gate_is_closed(pod) && !gate_patch(pod, &closed, 0) && !gate_patch(pod, &open, 0));
}
