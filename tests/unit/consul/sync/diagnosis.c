#include "consul/sync/diagnosis.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define RUNNING "'podIP': '10.0.0.1', 'conditions': [{'type': 'Ready', 'status': 'True'}]"
#define LEGACY "'consul.hashicorp.com/connect-inject-status': 'injected'"
#define MANAGED                                                                                    \
    ", 'consul.hashicorp.com/connect-inject-managed-by': 'consul-k8s-endpoints-controller'"
#define OPTED_IN "'annotations': {'consul.hashicorp.com/service-sync': 'true'}"

/* The pod shop/web-0, as node-a sees it. */
struct scene {
    struct node_cache *cache;
    struct sync_options options;
    struct instance_table *table;
    struct sync_world world;
    struct diagnosis_input input;
    json_object *result;
    char *advice;
};

#define SCENE(name)                                                                                \
    __attribute__((cleanup(scene_clear))) struct scene name;                                       \
    scene_init(&(name))

static void
scene_init(struct scene *scene)
{
    *scene = (struct scene){.cache = node_cache_create(),
                            .options = {.mesh = true, .check_ttl = "1h", .plain_tag = "k8s"}};
    strlist_add(&scene->options.allow_namespaces, "*");
    scene->table = instance_table_create();
    scene->world = (struct sync_world){scene->cache, &scene->options, .table = scene->table};
    scene->input = (struct diagnosis_input){&scene->world, "node-a", "shop", .name = "web-0"};
}

static void
scene_clear(struct scene *scene)
{
    node_cache_destroy(scene->cache);
    strlist_clear(&scene->options.allow_namespaces);
    strlist_clear(&scene->options.deny_namespaces);
    json_object_put(scene->input.live_pod);
    instance_table_destroy(scene->table);
    json_object_put(scene->input.checks);
    json_object_put(scene->result);
    xreplace(&scene->advice, NULL);
}

static void
put_json(json_object **slot, const char *text)
{
    json_object_put(*slot);
    *slot = test_json(text);
}

static void
put_pod(struct scene *scene, const char *labels, const char *annotations, const char *status)
{
    AUTO_FREE char *text = xasprintf(
        "{'apiVersion': 'v1', 'kind': 'Pod', 'metadata': {'namespace': '%s', 'name': 'web-0',"
        " 'labels': {'app': 'web'%s}, 'annotations': {%s}}, 'status': {%s}}",
        scene->input.ns, labels, annotations, status);
    AUTO_JSON json_object *pod = test_json(text);
    CHECK(node_cache_load(scene->cache, pod));
}

static void
put_service(struct scene *scene, const char *name, const char *selector, const char *meta)
{
    AUTO_FREE char *text = xasprintf("{'apiVersion': 'v1', 'kind': 'Service', 'metadata': "
                                     "{'namespace': 'shop', 'name': '%s'%s%s},"
                                     " 'spec': {'selector': {%s}, 'ports': [{'port': 80}]}}",
                                     name, *meta ? ", " : "", meta, selector);
    AUTO_JSON json_object *service = test_json(text);
    CHECK(node_cache_load(scene->cache, service));
}

static void
put_instance(struct scene *scene, enum instance_state state, const char *status)
{
    AUTO_FREE char *text = xasprintf(
        "{'ID': 'i', 'Name': 'web', 'Port': 80, 'Address': '10.0.0.1', 'Meta': {'synced-by': "
        "'meshlet', 'external-k8s-ns': 'shop', 'external-k8s-ref-name': 'web-0', "
        "'k8s-service-name': 'web'}, 'Checks': [{'ID': 'shop/i/kubernetes-health-check', "
        "'Status': '%s'}]}",
        status);
    AUTO_JSON json_object *body = test_json(text);
    struct instance *instance = instance_parse(body, false);
    instance->state = state;
    instance_table_put(scene->table, instance);
}

static void
put_registered(struct scene *scene)
{
    put_pod(scene, "", "", RUNNING);
    put_service(scene, "web", "'app': 'web'", OPTED_IN);
    put_instance(scene, INSTANCE_LIVE, "passing");
}

/* Also fills in 'result' and 'advice'. */
static const char *
summary(struct scene *scene, bool synced)
{
    json_object_put(scene->result);
    scene->result = diagnosis_of_pod(&scene->input);
    CHECK_INT(js_bool(scene->result, "synced", !synced), synced);

    AUTO_STRLIST struct strlist advice = {0};
    js_strings(scene->result, "advice", &advice);
    xreplace(&scene->advice, strlist_join(&advice, "\n"));
    return js_string(scene->result, "summary");
}

TEST(a_registered_pod_passes_every_step)
{
    SCENE(s);
    put_registered(&s);
    summary(&s, true);
    CHECK_JSON(s.result,
               "{'object': 'Pod/shop/web-0', 'synced': true, 'advice': [],"
               " 'summary': 'It is registered in Consul, and passing.', 'steps': ["
               "{'check': 'node', 'ok': true, 'detail': 'It runs on this node, node-a.'},"
               "{'check': 'namespace', 'ok': true, 'detail': 'shop is in scope.'},"
               "{'check': 'kind', 'ok': true,"
               " 'detail': 'It is a plain pod: it has no injected sidecar.'},"
               "{'check': 'address', 'ok': true, 'detail': 'Its IP address is 10.0.0.1.'},"
               "{'check': 'services', 'ok': true, 'detail': 'The Service web selects it.'},"
               "{'check': 'consul', 'ok': true,"
               " 'detail': 'i is registered as web, at 10.0.0.1:80.'},"
               "{'check': 'health', 'ok': true, 'detail': 'It is ready.'}]}");
}

TEST(a_pod_that_is_not_here_is_absent_only_if_kubernetes_says_so)
{
    SCENE(s);
    CHECK_STR(summary(&s, false), "There is no such pod.");
    s.input.live_error = "timed out";
    CHECK_HAS(summary(&s, false), "Kubernetes cannot be asked: timed out");
    s.input.live_error = NULL;

    put_json(&s.input.live_pod, "{'spec': {}}");
    CHECK_HAS(summary(&s, false), "not been scheduled");
    put_json(&s.input.live_pod, "{'spec': {'nodeName': 'node-b'}}");
    CHECK_STR(summary(&s, false), "It runs on node-b, and this is node-a.");
    put_json(&s.input.live_pod, "{'spec': {'nodeName': 'node-a'}}");
    CHECK_HAS(summary(&s, false), "has not delivered it yet");
    s.input.unreadable = true;
    CHECK_HAS(summary(&s, false), "too large");
}

TEST(scope_stops_only_a_pod_without_instances)
{
    SCENE(s);
    put_registered(&s);
    strlist_clear(&s.options.allow_namespaces);
    CHECK_HAS(summary(&s, true), "passing");
    CHECK_HAS(js_dump(s.result), "follows the pod until it goes");

    instance_destroy(instance_table_take(s.table, "i"));
    CHECK_STR(summary(&s, false), "The namespace shop is not in sync.allow_namespaces.");
    strlist_add(&s.options.deny_namespaces, "shop");
    CHECK_STR(summary(&s, false), "The namespace shop is left out by sync.deny_namespaces.");

    s.input.ns = "kube-system";
    put_pod(&s, "", "", RUNNING);
    CHECK_HAS(summary(&s, false), "always left out");
}

TEST(a_pod_needs_an_address)
{
    SCENE(s);
    put_pod(&s, "", "", "");
    CHECK_STR(summary(&s, false), "It has no IP address yet.");
    put_pod(&s, "", "", RUNNING ", 'phase': 'Succeeded'");
    CHECK_HAS(summary(&s, false), "has finished");
}

TEST(the_nearest_service_is_named_with_what_it_wants)
{
    SCENE(s);
    put_pod(&s, "", "", RUNNING);
    s.world.services_unlisted = true;
    CHECK_HAS(summary(&s, false), "have not been listed");
    s.world.services_unlisted = false;
    s.world.service_unreadable = true;
    CHECK_HAS(summary(&s, false), "too large to read, and may be the pod's");
    s.world.service_unreadable = false;

    put_service(&s, "manual", "", "");
    CHECK_HAS(summary(&s, false), "shop has no Service with a selector");
    put_service(&s, "billing", "'app': 'billing'", "");
    put_service(&s, "typo", "'app': 'wep'", "");
    CHECK_HAS(summary(&s, false), "nearest is typo, which wants app=wep (the pod has app=web).");
    put_service(&s, "web", "'app': 'web', 'track': 'stable'", "");
    CHECK_HAS(summary(&s, false), "is web, which wants track=stable (the pod has no such label).");
}

TEST(a_service_that_gives_no_instance_says_why)
{
    SCENE(s);
    put_pod(&s, "", "", RUNNING);
    put_service(&s, "web", "'app': 'web'", "");
    CHECK_HAS(summary(&s, false), "has not opted in");
    CHECK_STR(s.advice, "kubectl -n shop annotate --overwrite service web "
                        "consul.hashicorp.com/service-sync=true");

    s.options.plain = PLAIN_OFF;
    CHECK_HAS(summary(&s, false), "sync.plain is off");
    s.options.plain = PLAIN_ALL;
    put_service(&s, "web", "'app': 'web'",
                "'annotations': {'consul.hashicorp.com/service-sync': 'false'}");
    CHECK_HAS(summary(&s, false), "has opted out");
    put_service(&s, "web", "'app': 'web'",
                "'labels': {'consul.hashicorp.com/service-ignore': 'true'}");
    CHECK_HAS(summary(&s, false), "is labelled consul.hashicorp.com/service-ignore=true");

    put_service(&s, "other", "'app': 'web'", "");
    put_instance(&s, INSTANCE_LIVE, "passing");
    CHECK_HAS(summary(&s, true), "passing");
    CHECK_STR(s.advice, "");
}

TEST(mesh_pods_have_their_own_obstacles)
{
    SCENE(s);
    put_service(&s, "web", "'app': 'web'", "");
    put_pod(&s, MANAGED, LEGACY ", 'consul.hashicorp.com/kubernetes-service': 'api'", RUNNING);
    CHECK_HAS(summary(&s, false), "kubernetes-service is \"api\"");
    put_pod(&s, MANAGED,
            LEGACY ", 'consul.hashicorp.com/connect-service': 'a,b',"
                   " 'consul.hashicorp.com/connect-service-port': '1,2'",
            RUNNING);
    CHECK_HAS(summary(&s, false), "connect-service is \"a,b\"");

    put_pod(&s, "", LEGACY, RUNNING);
    CHECK_HAS(summary(&s, false), "has not registered itself");
    s.world.yielding = true;
    s.input.yield_reason = "a Lease is being renewed";
    CHECK_HAS(summary(&s, false), "paused: a Lease is being renewed");
    s.options.mesh = false;
    CHECK_HAS(summary(&s, false), "sync.mesh is off");
}

TEST(what_is_not_written_is_not_synced)
{
    SCENE(s);
    put_registered(&s);
    put_instance(&s, INSTANCE_CLAIMED, "passing");
    s.world.dry_run = true;
    CHECK_HAS(summary(&s, false), "sync.dry_run is on");
    s.world.dry_run = false;
    CHECK_HAS(summary(&s, false), "waiting to be written");
    s.input.consul_error = "connection refused";
    CHECK_STR(summary(&s, false), "Consul cannot be asked: connection refused");

    AUTO_PROBLEMS struct problems problems = {0};
    problems_file(&problems, (struct object_ref){"v1", "Service", "shop", "web", NULL},
                  REASON_INVALID_PORT, "why");
    s.input.problems = &problems;
    CHECK_STR(summary(&s, false), "InvalidPort on Service/shop/web: why");
    CHECK_HAS(s.advice, reason_advice(REASON_INVALID_PORT));
}

TEST(a_registered_pod_may_still_get_no_traffic)
{
    SCENE(s);
    put_registered(&s);
    put_json(&s.input.checks, "{'c': {'ServiceID': 'someone-else', 'Status': 'critical'},"
                              " 'd': {'ServiceID': 'i', 'Status': 'passing'}}");
    CHECK_HAS(summary(&s, true), "and passing");

    put_json(&s.input.checks, "{'_node_maintenance': {'Name': 'Node Maintenance Mode',"
                              " 'ServiceID': '', 'Status': 'critical', 'Notes': 'new disk'}}");
    CHECK_HAS(summary(&s, true), "\"Node Maintenance Mode\" on the node is critical: \"new disk\"");
    CHECK_STR(s.advice, "When the maintenance is over: consul maint -disable");

    put_json(&s.input.checks, "{}");
    put_instance(&s, INSTANCE_LIVE, "critical");
    CHECK_HAS(summary(&s, true), "It is ready, but its check is still critical");
    put_instance(&s, INSTANCE_LIVE, "passing");
    put_pod(&s, "", "", "'podIP': '10.0.0.1'");
    CHECK_HAS(summary(&s, true), "It is not ready, but its check is still passing");

    AUTO_JSON json_object *eager =
        test_json("{'apiVersion': 'v1', 'kind': 'Service', 'metadata': {'namespace': 'shop',"
                  " 'name': 'web', " OPTED_IN "}, 'spec': {'selector': {'app': 'web'},"
                  " 'ports': [{'port': 80}], 'publishNotReadyAddresses': true}}");
    CHECK(node_cache_load(s.cache, eager));
    CHECK_HAS(summary(&s, true), "and passing");
    CHECK_HAS(js_dump(s.result), "publishes it all the same");
    put_instance(&s, INSTANCE_LIVE, "critical");
    CHECK_HAS(summary(&s, true), "not healthy. It is not ready");
}

TEST(a_pod_that_the_injector_missed_is_not_told_to_leave_the_mesh)
{
    SCENE(s);
    put_pod(&s, "", "'consul.hashicorp.com/connect-inject': 'true'", RUNNING);
    put_service(&s, "web", "'app': 'web'", "");
    CHECK_HAS(summary(&s, false), "the injector has given it no sidecar");
    CHECK_STR(s.advice,
              "See that consul-k8s's injector is running and selects shop, then recreate the pod.");
}
