#include "k8s/fleet/fleet.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define WELL "'healthy': true, 'synced': true, 'version': '1'"
#define DRY "'healthy': true, 'synced': true, 'version': '1', 'dryRun': true"
#define READY "'status': {'phase': 'Running', 'conditions': [{'type': 'Ready', 'status': 'True'}]}"
#define UNREADY "'status': {'phase': 'Running'}"
#define CRASHING "'status': {'containerStatuses': [{'state': {'waiting': {'reason': 'Crash'}}}]}"
#define FAILING "'version': '1', 'failing': [{'name': 'consul', 'detail': 'down'}]"

static void
add(struct fleet *fleet, enum fleet_source source, char *text)
{
    AUTO_FREE char *owned = text;
    AUTO_JSON json_object *object = test_json(owned);
    fleet_add(fleet, source, object);
}

/* Each of the last three may be NULL, for none. */
static void
add_node(struct fleet *fleet, const char *name, const char *node, const char *pod,
         const char *report)
{
    if (node) {
        add(fleet, FLEET_NODES,
            xasprintf("{'metadata': {'name': '%s'}, %s}", name, str_or(node, READY)));
    }
    if (pod) {
        add(fleet, FLEET_PODS,
            xasprintf(
                "{'metadata': {'namespace': 'm', 'name': 'p'}, 'spec': {'nodeName': '%s'}, %s}",
                name, pod));
    }
    if (report) {
        add(fleet, FLEET_REPORTS,
            xasprintf("{'metadata': {'name': '%s'}, 'status': {%s}}", name, report));
    }
}

static json_object *
finish(struct fleet *fleet, const char *ns)
{
    for (enum fleet_source source = 0; source < N_FLEET_SOURCES; source++) {
        fleet_set_complete(fleet, source);
    }
    fleet_settle(fleet);
    json_object *status = fleet_to_json(fleet, ns);
    fleet_destroy(fleet);
    return status;
}

TEST(a_report_is_believed_only_while_its_node_and_pod_agree)
{
    const char *cases[][5] = {
        {"", READY, WELL, "ok", ""},
        {"'status': {'conditions': [{'type': 'Ready', 'status': 'Unknown'}]}", READY, WELL, "down",
         "not ready"},
        {"", NULL, WELL, "missing", "no meshlet pod"},
        {"'spec': {'taints': [{'key': 'gpu', 'effect': 'NoSchedule'}]}", NULL, NULL, "none",
         "tainted"},
        {"'spec': {'taints': [{'key': 'node.kubernetes.io/unschedulable'}]}", NULL, NULL, "missing",
         ""},
        {"", UNREADY, FAILING, "failing", "consul is failing: down"},
        {"", CRASHING, FAILING, "unready", "m/p is not ready: Crash"},
        {"", UNREADY, WELL, "unready", ""},
        {"", READY, NULL, "unreported", ""},
        {"", READY, "'healthy': true, 'version': '1'", "unsynced", ""},
        {"", READY, DRY, "dry-run", ""},
        {"", READY, "'healthy': true, 'synced': true, 'version': '2'", "skewed", "most run 1"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct fleet *fleet = fleet_create();
        add_node(fleet, "x", "", READY, WELL);
        add_node(fleet, "y", "", READY, WELL);
        add_node(fleet, "z", cases[i][0], cases[i][1], cases[i][2]);
        AUTO_JSON json_object *status = finish(fleet, NULL);
        json_object *row = js_at(js_array(status, "nodes"), i ? 0 : 2);
        CHECK_STR(js_string(row, "name"), "z");
        CHECK_STR(js_string(row, "state"), cases[i][3]);
        CHECK_HAS(js_string(row, "detail"), cases[i][4]);
    }
}

TEST(what_could_not_be_read_is_not_missing_and_not_healthy)
{
    struct fleet *fleet = fleet_create();
    add_node(fleet, "x", "", NULL, NULL);
    add_node(fleet, "y", "", READY, NULL);
    fleet_set_complete(fleet, FLEET_NODES);
    fleet_settle(fleet);
    CHECK_INT(fleet_state(fleet, fleet_node(fleet, "x")), AGENT_UNKNOWN);
    AUTO_JSON json_object *status = fleet_to_json(fleet, NULL);
    CHECK(!js_bool(status, "healthy", true));
    fleet_destroy(fleet);
}

TEST(a_pod_elsewhere_is_no_agent_and_one_on_a_host_needs_none)
{
    struct fleet *fleet = fleet_create();
    add(fleet, FLEET_PODS,
        xstrdup(
            "{'metadata': {'namespace': 'tenant', 'name': 'p'}, 'spec': {'nodeName': 'x'}, " READY
            "}"));
    add_node(fleet, "x", "", CRASHING, WELL ", 'inPod': true, 'namespace': 'm'");
    add_node(fleet, "y", "", NULL, WELL ", 'inPod': false");
    AUTO_JSON json_object *status = finish(fleet, NULL);
    json_object *nodes = js_array(status, "nodes");
    CHECK_STR(js_string(js_find(nodes, "name", "x"), "state"), "unready");
    CHECK_STR(js_string(js_find(nodes, "name", "y"), "state"), "unverified");
}

TEST(the_dead_hold_no_lease_and_a_problem_counts_once)
{
#define PROBLEMS                                                                                   \
    ", 'problemCount': 3, 'problems': [{'object': 'Service/a/s', 'reason': 'R'}, "                 \
    "{'object': 'Pod/ab/p', 'reason': 'Q'}]"
    struct fleet *fleet = fleet_create();
    add_node(fleet, "early", "", READY, WELL ", 'changed': '1', 'leases': ['routes']" PROBLEMS);
    add_node(fleet, "late", "", READY, WELL ", 'changed': '2', 'leases': ['routes']" PROBLEMS);
    add_node(fleet, "dead", "", CRASHING, WELL ", 'changed': '3', 'leases': ['routes', 'names']");
    add_node(fleet, "no-node", NULL, NULL, WELL ", 'leases': ['profiles']");
    add_node(fleet, "no-pod", NULL, NULL, WELL ", 'role': 'cluster', 'pod': 'm/no-pod'");
    AUTO_JSON json_object *status = finish(fleet, "a");
    CHECK_INT(js_length(js_array(status, "nodes")), 3);
    CHECK_JSON(js_get(status, "leases"), "[{'name': 'routes', 'holder': 'late'}]");
    CHECK_JSON(js_get(status, "problems"), "[{'reason': 'R', 'count': 1, 'items': [{'object': "
                                           "'Service/a/s', 'message': null, 'node': 'early'}]}]");
    CHECK_INT(js_int(status, "problems_unlisted", 0), 2);
}

TEST(agents_that_were_pods_are_missed_when_all_have_gone)
{
    struct fleet *fleet = fleet_create();
    add_node(fleet, "x", "", NULL, WELL ", 'role': 'node', 'inPod': true, 'leases': ['a']");
    add_node(fleet, "gone", NULL, NULL, WELL ", 'role': 'cluster', 'pod': 'm/gone'");
    AUTO_JSON json_object *status = finish(fleet, NULL);
    CHECK(!js_bool(status, "healthy", true));
    CHECK_JSON(js_get(status, "leases"), "[]");
    json_object *nodes = js_array(status, "nodes");
    CHECK_STR(js_string(js_find(nodes, "name", "x"), "state"), "missing");
    CHECK_STR(js_string(js_find(nodes, "role", "cluster"), "detail"),
              "no agent runs the cluster-wide jobs");
}

TEST(without_a_pod_no_agent_is_known_to_run)
{
    struct fleet *fleet = fleet_create();
    add_node(fleet, "x", "", NULL, WELL);
    AUTO_JSON json_object *quiet = finish(fleet, NULL);
    CHECK(js_bool(quiet, "healthy", false));
    CHECK_STR(js_string(js_at(js_array(quiet, "nodes"), 0), "state"), "unverified");

    fleet = fleet_create();
    add_node(fleet, "x", "", NULL, "'stopped': true, 'changed': 'noon', 'leases': ['routes']");
    AUTO_JSON json_object *stopped = finish(fleet, NULL);
    CHECK(!js_bool(stopped, "healthy", true));
    CHECK_STR(js_string(js_at(js_array(stopped, "nodes"), 0), "state"), "stopped");
    CHECK_HAS(js_string(js_at(js_array(stopped, "nodes"), 0), "detail"), "stopped at noon");
    CHECK_JSON(js_get(stopped, "leases"), "[]");
}

TEST(no_count_of_problems_overflows_or_cancels_another)
{
    struct fleet *fleet = fleet_create();
    add_node(fleet, "x", "", READY, WELL ", 'problemCount': 9223372036854775807");
    add_node(fleet, "y", "", READY, WELL ", 'problemCount': 1");
    add_node(fleet, "z", "", READY, WELL ", 'problemCount': -9223372036854775807");
    AUTO_JSON json_object *status = finish(fleet, NULL);
    CHECK_INT(js_int(status, "problems_unlisted", 0), (int64_t) INT32_MAX + 1);
}
