#include "consul/doctor/examine.h"

#include <stdlib.h>
#include <string.h>

#include "consul/doctor/trace.h"
#include "consul/sync/preview.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define SYNC "'annotations': {'consul.hashicorp.com/service-sync': 'true'}"
#define WEB                                                                                        \
    "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'web', " SYNC                   \
    "}, 'spec': {'selector': {'app': 'web'}, 'ports': [{'port': %d}]}}"
#define READY "{'type': 'Ready', 'status': 'True'}"

/* One node, n, whose Consul agent is called consul-n. */
struct ward {
    struct sync_options options;
    struct strlist namespaces;
    struct snapshot *snapshot;
    json_object *catalog; /* Items of /v1/health/service. */
    struct strlist skipped;
    struct dict kube_nodes;
};

#define AUTO_WARD __attribute__((cleanup(ward_clear)))

static const struct sync_options *
options_of(void *ward, const struct fleet_member *member UNUSED)
{
    return &((struct ward *) ward)->options;
}

static void PRINTF_LIKE(3, 4)
    put(struct ward *ward, enum snapshot_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    AUTO_JSON json_object *object = test_json(text);
    snapshot_add(ward->snapshot, kind, object, true);
}

static void
put_pod(struct ward *ward, const char *name, const char *uid, const char *conditions,
        const char *spec)
{
    put(ward, SNAPSHOT_PODS,
        "{'kind': 'Pod', 'metadata': {'namespace': 'shop', 'name': '%s', 'uid': '%s', 'labels': "
        "{'app': 'web'}}, 'spec': {%s 'nodeName': 'n'}, 'status': {'podIP': '10.0.0.1', "
        "'conditions': [%s]}}",
        name, uid, spec, conditions);
}

static void
put_report(struct ward *ward, const char *fields)
{
    AUTO_FREE char *text =
        xasprintf("{'metadata': {'name': 'n'}, 'status': {%s 'healthy': true, 'synced': true, "
                  "'version': '1', 'consul': {'node': 'consul-n'}}}",
                  fields);
    AUTO_JSON json_object *report = test_json(text);
    fleet_add(ward->snapshot->fleet, FLEET_REPORTS, report);
    fleet_add(ward->snapshot->fleet, FLEET_NODES, report);
}

/* Forgets the pods, and keeps the catalog. */
static void
start_look(struct ward *ward, const char *service)
{
    snapshot_destroy(ward->snapshot);
    ward->snapshot = snapshot_create(
        &(struct snapshot_spec){&ward->namespaces, service, options_of, ward}, SECONDS(100));
    memset(ward->snapshot->complete, true, sizeof ward->snapshot->complete);
    for (enum fleet_source source = 0; source < N_FLEET_SOURCES; source++) {
        fleet_set_complete(ward->snapshot->fleet, source);
    }
    put_report(ward, "");
    put(ward, SNAPSHOT_NAMESPACES, "{'kind': 'Namespace', 'metadata': {'name': 'shop'}}");
    put(ward, SNAPSHOT_SERVICES, WEB, 80);
}

/* The catalog has web-0, and the snapshot no pod yet. */
static void
ward_init(struct ward *ward)
{
    *ward = (struct ward){.options = {.mesh = true, .name_guard = true},
                          .catalog = json_object_new_array()};
    strlist_add(&ward->options.allow_namespaces, "*");
    start_look(ward, NULL);
    put_pod(ward, "web-0", "u", READY, "");

    AUTO_JSON json_object *bodies = json_object_new_array();
    AUTO_PROBLEMS struct problems problems = {0};
    preview_services(ward->snapshot->cache, &ward->options, bodies, &problems);
    json_object *item = test_json("{'Node': {'Node': 'consul-n'}, 'Checks': [{'CheckID': "
                                  "'serfHealth', 'Status': 'passing'}]}");
    js_set(item, "Service", js_copy(js_at(bodies, 0)));
    json_object *check = js_copy(js_at(js_array(item, "Service.Checks"), 0));
    js_set_string(check, "ServiceID", js_string(item, "Service.ID"));
    js_append(js_array(item, "Checks"), check);
    js_unset(js_object(item, "Service"), "Checks");
    js_append(ward->catalog, item);
    start_look(ward, NULL);
}

static void
ward_clear(struct ward *ward)
{
    snapshot_destroy(ward->snapshot);
    json_object_put(ward->catalog);
    strlist_clear(&ward->options.allow_namespaces);
    strlist_clear(&ward->options.deny_namespaces);
    strlist_clear(&ward->options.extra_tags);
    strlist_clear(&ward->namespaces);
    strlist_clear(&ward->skipped);
    dict_clear(&ward->kube_nodes, free);
}

static void
read_catalog(struct ward *ward)
{
    fleet_settle(ward->snapshot->fleet);
    if (!ward->snapshot->catalog) {
        ward->snapshot->catalog = catalog_copy_create(false);
        const char *reply = js_dump(ward->catalog);
        CHECK(catalog_copy_take_name(ward->snapshot->catalog, reply, strlen(reply)));
    }
    snapshot_settle(ward->snapshot, &ward->kube_nodes);
}

/* One line for each symptom. */
static char *
examine(struct ward *ward)
{
    read_catalog(ward);
    AUTO_SYMPTOMS struct symptoms symptoms = {0};
    examine_snapshot(ward->snapshot, &symptoms, &ward->skipped);
    AUTO_JSON json_object *found = symptoms_to_json(&symptoms);
    struct text lines = {0};
    JS_FOR_EACH (each, found) {
        text_format(&lines, "%s %s: %s\n", js_string(each, "object"), js_string(each, "reason"),
                    js_string(each, "message"));
    }
    return text_steal(&lines);
}

#define CHECK_FOUND(ward, part)                                                                    \
    do {                                                                                           \
        AUTO_FREE char *lines_ = examine(ward);                                                    \
        CHECK_HAS(lines_, part);                                                                   \
    } while (0)

#define CHECK_NOTHING(ward)                                                                        \
    do {                                                                                           \
        AUTO_FREE char *lines_ = examine(ward);                                                    \
        CHECK_STR(lines_, "");                                                                     \
    } while (0)

TEST(each_difference_from_the_plan_is_a_symptom)
{
    AUTO_WARD struct ward ward;
    ward_init(&ward);
    CHECK_FOUND(&ward, "Pod/shop/web-0 InstanceOrphaned: the pod is gone");
    put_pod(&ward, "web-0", "u", READY, "");
    CHECK_NOTHING(&ward);

    put_pod(&ward, "web-0", "u", "", "");
    CHECK_FOUND(&ward,
                "HealthDiffers: the pod is not ready, but the check of shop_web-0_web is passing");
    put(&ward, SNAPSHOT_SERVICES, WEB, 81);
    CHECK_FOUND(&ward, "InstanceDiffers: the catalog has shop_web-0_web with the address "
                       "10.0.0.1:80 instead of 10.0.0.1:81");
    put(&ward, SNAPSHOT_SERVICES, WEB, 80);
    strlist_add(&ward.options.extra_tags, "blue");
    CHECK_FOUND(&ward, "the tags [] instead of [blue]");

    put_pod(&ward, "web-0", "another", READY, "");
    CHECK_FOUND(&ward, "InstanceOrphaned: the pod has been replaced");
    CHECK_FOUND(&ward,
                "InstanceMissing: the catalog lacks its instance of web; cause: none is reported");
    put_report(
        &ward,
        "'problems': [{'object': 'Pod/shop/web-0', 'reason': 'ConsulRefused', 'message': 'no'}],");
    CHECK_FOUND(&ward, "its instance of web; cause: ConsulRefused: no");
}

TEST(what_the_agent_would_keep_is_no_symptom)
{
    AUTO_WARD struct ward ward;
    ward_init(&ward);
    put_pod(&ward, "web-0", "u", READY, "");
    put_pod(&ward, "web-1", "v", READY, "");
    strlist_add(&ward.options.deny_namespaces, "shop");
    CHECK_NOTHING(&ward);
}

TEST(unknown_is_not_absent)
{
    AUTO_WARD struct ward ward;
    ward_init(&ward);
    ward.snapshot->complete[SNAPSHOT_PODS] = false;
    CHECK_NOTHING(&ward);

    start_look(&ward, NULL);
    put_pod(&ward, "web-1", "v", READY, "");
    AUTO_JSON json_object *huge =
        test_json("{'kind': 'Pod', 'metadata': {'namespace': 'shop', 'name': 'web-0'}}");
    snapshot_add(ward.snapshot, SNAPSHOT_PODS, huge, false);
    read_catalog(&ward);
    catalog_copy_hide(ward.snapshot->catalog, "/web");
    CHECK_NOTHING(&ward);
}

TEST(another_clusters_instance_is_no_orphan_while_its_node_lives)
{
    AUTO_WARD struct ward ward;
    ward_init(&ward);
    put_pod(&ward, "web-0", "u", READY, "");
    json_object *other = js_copy(js_at(ward.catalog, 0));
    js_append(ward.catalog, other);
    js_set_string(js_object(other, "Node"), "Node", "far");
    js_set_string(js_object(other, "Service.Meta"), "pod-uid", "theirs");
    CHECK_NOTHING(&ward);
    REQUIRE(ward.skipped.count == 1);
    CHECK_HAS(ward.skipped.items[0], "another cluster's");

    js_set_string(js_at(js_array(other, "Checks"), 0), "Status", "critical");
    start_look(&ward, NULL);
    CHECK_FOUND(&ward, "on the Consul node far");
}

TEST(a_gate_may_wait_a_while_for_what_comes_by_itself)
{
    const struct {
        const char *reason, *since;
        bool shut;
    } cases[] = {{"CheckNotPassing", "01:30", false},
                 {"CheckNotPassing", "01:00", true},
                 {"NoConsulLeader", "01:39", true}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_WARD struct ward ward;
        ward_init(&ward);
        AUTO_FREE char *conditions =
            xasprintf("{'type': 'ContainersReady', 'status': 'True', 'lastTransitionTime': "
                      "'1970-01-01T00:%sZ'}, "
                      "{'type': 'meshlet.io/registered', 'status': 'False', 'reason': '%s'}",
                      cases[i].since, cases[i].reason);
        put_pod(&ward, "web-0", "u", conditions,
                "'readinessGates': [{'conditionType': 'meshlet.io/registered'}],");
        AUTO_FREE char *lines = examine(&ward);
        CHECK_INT(strstr(lines, "GateShut") != NULL, cases[i].shut);
    }
}

TEST(a_route_is_judged_by_its_status_and_its_backends)
{
    const char *cases[][4] = {
        {"web", "1", "meshlet.io/consul", ""},
        {"idle", "1", "meshlet.io/consul", "RouteToNothing: its backend shop/idle"},
        {"idle', 'weight': 0, 'x': '", "1", "meshlet.io/consul", ""},
        {"idle", "1", "istio.io/mesh", ""},
        {"web", "2", "meshlet.io/consul", "StatusStale"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_WARD struct ward ward;
        ward_init(&ward);
        put_pod(&ward, "web-0", "u", READY, "");
        put(&ward, SNAPSHOT_SERVICES,
            "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'idle'}}");
        put(&ward, SNAPSHOT_ROUTES,
            "{'kind': 'HTTPRoute', 'metadata': {'namespace': 'shop', 'name': 'r', 'generation': "
            "%s}, "
            "'spec': {'rules': [{'backendRefs': [{'name': '%s'}]}]}, 'status': {'parents': "
            "[{'controllerName': '%s', "
            "'conditions': [{'type': 'Accepted', 'status': 'True', 'observedGeneration': 1}]}]}}",
            cases[i][1], cases[i][0], cases[i][2]);
        AUTO_FREE char *lines = examine(&ward);
        CHECK_HAS(lines, cases[i][3]);
        CHECK_INT(!*lines, !*cases[i][3]);
    }
}

TEST(only_what_a_second_look_shows_again_stays)
{
    AUTO_SYMPTOMS struct symptoms first = {0};
    AUTO_SYMPTOMS struct symptoms later = {0};
    struct object_ref lasting = {"v1", "Pod", "a", "lasting", "1"},
                      reborn = {"v1", "Pod", "b", "reborn", "1"};
    symptoms_add(&first, lasting, REASON_INSTANCE_MISSING, "x")->passing = true;
    symptoms_add(&first, reborn, REASON_INSTANCE_MISSING, "x")->passing = true;
    symptoms_add(&first, (struct object_ref){.kind = "Node", .name = "n"}, REASON_AGENT_FAILING,
                 "y");
    reborn.uid = "2";
    symptoms_add(&later, reborn, REASON_INSTANCE_MISSING, "x");
    symptom_blame(symptoms_add(&later, lasting, REASON_INSTANCE_MISSING, "x"), "news", "Act.");

    symptoms_confirm(&first, &later);
    AUTO_JSON json_object *found = symptoms_to_json(&first);
    CHECK_INT(js_length(found), 2);
    CHECK_JSON(js_at(found, 1), "{'object': 'Pod/a/lasting', 'reason': 'InstanceMissing', "
                                "'message': 'x; cause: news', 'advice': 'Act.'}");
}

TEST(a_trace_goes_on_to_all_that_uses_the_name)
{
    AUTO_WARD struct ward ward;
    ward_init(&ward);
    strlist_add(&ward.namespaces, "shop");
    start_look(&ward, "web");
    put_pod(&ward, "web-0", "u", READY, "");
    put(&ward, SNAPSHOT_NAMES,
        "{'metadata': {'name': 'web'}, 'spec': {'name': 'web', 'holders': [{'kind': 'Service', "
        "'namespace': 'shop', 'name': 'web'}]}}");
    put(&ward, SNAPSHOT_ROLLOUTS,
        "{'metadata': {'namespace': 'shop', 'name': 'r'}, 'spec': {'strategy': {'canary': "
        "{'trafficRouting': {'plugins': {'meshlet/router': {'consul': {'service': 'web'}}}}}}}}");
    put(&ward, SNAPSHOT_INTENTS,
        "{'metadata': {'namespace': 'shop', 'name': 'r'}, 'spec': {'weight': 20}, 'status': "
        "{'conditions': [{'type': 'Applied', 'status': 'True'}]}}");
    put(&ward, SNAPSHOT_SERVICES,
        "{'kind': 'Service', 'metadata': {'namespace': 'b', 'name': 'in', 'annotations': "
        "{'meshlet.io/import': 'web'}}}");
    read_catalog(&ward);

    AUTO_JSON json_object *trace = trace_service(ward.snapshot);
    AUTO_TEXT struct text steps = {0};
    JS_FOR_EACH (step, js_array(trace, "steps")) {
        text_format(&steps, "%s%s ", js_string(step, "check"),
                    js_bool(step, "ok", false) ? "" : "!");
    }
    CHECK_STR(steps.data, "service pod node catalog name canary import! ");
    CHECK(js_bool(trace, "synced", false));
    CHECK_HAS(js_dump(trace), "web-0 on n: It is web, at 10.0.0.1:80, and passing.");
    CHECK_HAS(js_dump(trace), "weight 20 in force");
    CHECK_HAS(js_dump(js_get(trace, "advice")), "meshlet.io/consul-imports");
}

TEST(a_health_reply_is_a_list_of_named_instances)
{
    const char *replies[] = {"{}", "[{\"Service\": {\"ID\": \"a\"}}]"};
    struct catalog_copy *catalog = catalog_copy_create(false);
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        CHECK(!catalog_copy_take_name(catalog, replies[i], strlen(replies[i])));
    }
    CHECK_INT(dict_count(catalog_copy_names(catalog)), 0);
    catalog_copy_destroy(catalog);
}
