#include "k8s/objects/view.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define OURS "{'conditionType': 'meshlet.io/registered'}"
#define THEIRS "{'conditionType': 'lb'}"
#define IS(type, status, second)                                                                   \
    "{'type': '" type "', 'status': '" status "',"                                                 \
    " 'lastTransitionTime': '2026-01-01T00:00:0" #second "Z'},"
#define STARTED IS("ContainersReady", "True", 1)
#define OPENED IS("meshlet.io/registered", "True", 2)

static bool
ready_but_for_gate(const char *gates, const char *conditions)
{
    AUTO_FREE char *text = xasprintf(
        "{'spec': {'readinessGates': [%s]}, 'status': {'conditions': [%s {}]}}", gates, conditions);
    AUTO_JSON json_object *object = test_json(text);
    struct pod *pod = pod_view.parse(object);
    bool ready = pod->ready_but_for_gate;
    pod_view.destroy(pod);
    return ready;
}

TEST(a_pod_without_our_gate_follows_ready)
{
    CHECK(ready_but_for_gate("", IS("Ready", "True", 1)));
    CHECK(!ready_but_for_gate("", STARTED));
    CHECK(!ready_but_for_gate(THEIRS, STARTED IS("lb", "True", 1)));
}

TEST(a_gated_pod_follows_its_containers_and_its_other_gates)
{
    CHECK(!ready_but_for_gate(OURS, OPENED));
    CHECK(ready_but_for_gate(OURS, STARTED IS("Ready", "False", 1)));
    CHECK(!ready_but_for_gate(OURS "," THEIRS, STARTED));
    CHECK(ready_but_for_gate(OURS "," THEIRS, STARTED IS("lb", "True", 1)));
}

TEST(ready_may_lag_behind_the_gate_but_counts_once_it_is_taken_back)
{
    CHECK(ready_but_for_gate(OURS, STARTED OPENED IS("Ready", "False", 2)));
    CHECK(ready_but_for_gate(OURS, STARTED OPENED IS("Ready", "True", 3)));
    CHECK(!ready_but_for_gate(OURS, STARTED OPENED IS("Ready", "False", 3)));

#define BY_HAND "{'type': 'meshlet.io/registered', 'status': 'True'},"
    CHECK(ready_but_for_gate(OURS, STARTED BY_HAND IS("Ready", "False", 1)));
    CHECK(!ready_but_for_gate(OURS, STARTED BY_HAND IS("Ready", "False", 3)));
}

TEST(a_name_for_a_port_on_the_node_is_none_and_is_not_leaked)
{
    AUTO_JSON json_object *object =
        test_json("{'spec': {'ports': [{'port': 80, 'nodePort': 'web'}], 'containers': [{'ports': "
                  "[{'containerPort': 80, 'hostPort': 'web'}]}]}}");
    struct service *service = service_view.parse(object);
    struct pod *pod = pod_view.parse(object);
    CHECK_INT(service->ports[0].port.on_node, 0);
    CHECK_INT(pod->containers.items[0].ports[0].on_node, 0);
    service_view.destroy(service);
    pod_view.destroy(pod);
}
