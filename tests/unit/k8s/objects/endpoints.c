#include "k8s/objects/endpoints.h"

#include "k8s/json/js.h"
#include "k8s/objects/scope.h"
#include "k8s/objects/workload.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define READY "'podIP': '10.0.0.1', 'conditions': [{'type': 'Ready', 'status': 'True'}]"

static void PRINTF_LIKE(2, 3) load(struct node_cache *cache, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    AUTO_JSON json_object *object = test_json(text);
    CHECK(node_cache_load(cache, object));
}

static void
load_pod(struct node_cache *cache, const char *metadata, const char *status)
{
    load(cache,
         "{'kind': 'Pod', 'metadata': {'namespace': 'shop', 'name': 'p', 'uid': 'u1', %s"
         " 'labels': {'app': 'web', 'tier': 'front'}},"
         " 'spec': {'containers': [{'ports': [{'name': 'http', 'containerPort': 8080},"
         "                          {'name': 'dns', 'containerPort': 53, 'protocol': 'UDP'}]}],"
         "  'initContainers': [{'ports': [{'name': 'init', 'containerPort': 1}]},"
         "   {'restartPolicy': 'Always', 'ports': [{'name': 'side', 'containerPort': 2}]}]},"
         " 'status': {%s}}",
         metadata, status);
}

static void
load_service(struct node_cache *cache, const char *ns, const char *name, const char *spec)
{
    load(cache, "{'kind': 'Service', 'metadata': {'namespace': '%s', 'name': '%s'}, 'spec': {%s}}",
         ns, name, spec);
}

static void
load_slice(struct node_cache *cache, const char *name, const char *service, const char *rest)
{
    load(cache,
         "{'kind': 'EndpointSlice', 'metadata': {'namespace': 'shop', 'name': '%s',"
         " 'labels': {'kubernetes.io/service-name': '%s'}}, %s}",
         name, service, rest);
}

/* Each as name, + if ready or - if not, and ports. */
static void
check_endpoints(const struct node_cache *cache, const char *want)
{
    AUTO_ENDPOINTS struct endpoints found = endpoints_of(cache, node_cache_pod(cache, "shop/p"));
    AUTO_TEXT struct text got = {0};
    for (size_t i = 0; i < found.count; i++) {
        const struct endpoint *endpoint = &found.items[i];
        text_format(&got, "%s%s%c", i ? " " : "", endpoint->service->meta.name,
                    endpoint->ready ? '+' : '-');
        for (size_t j = 0; j < endpoint->service->n_ports; j++) {
            text_format(&got, ":%d", endpoint->ports[j]);
        }
    }
    CHECK_STR(text_cstr(&got), want);
}

TEST(a_selector_must_match_whole_and_in_its_namespace)
{
    struct node_cache *cache = node_cache_create();
    load_pod(cache, "", READY);
    load_service(cache, "shop", "b", "'selector': {'app': 'web'}");
    load_service(cache, "shop", "a", "'selector': {'app': 'web', 'tier': 'front'}");
    load_service(cache, "shop", "half", "'selector': {'app': 'web', 'tier': 'back'}");
    load_service(cache, "shop", "none", "'selector': {}");
    load_service(cache, "shop", "alias", "'selector': {'app': 'web'}, 'type': 'ExternalName'");
    load_service(cache, "other", "c", "'selector': {'app': 'web'}");
    check_endpoints(cache, "a+ b+");

    load_service(cache, "shop", "b", "'selector': {'app': 'api'}");
    load_service(cache, "shop", "half", "'selector': {'tier': 'front'}");
    check_endpoints(cache, "a+ half+");
    node_cache_destroy(cache);
}

TEST(readiness_and_life_follow_the_controller)
{
    struct node_cache *cache = node_cache_create();
    load_service(cache, "shop", "a", "'selector': {'app': 'web'}");
    load_service(cache, "shop", "b",
                 "'selector': {'app': 'web'}, 'publishNotReadyAddresses': true");
    load_pod(cache, "", "'phase': 'Pending'");
    check_endpoints(cache, "");
    load_pod(cache, "", "'podIP': '10.0.0.1'");
    check_endpoints(cache, "a- b+");
    load_pod(cache, "'deletionTimestamp': '2026-01-01T00:00:00Z',", READY);
    check_endpoints(cache, "a- b+");
    load_pod(cache, "", READY ", 'phase': 'Failed'");
    check_endpoints(cache, "");
    node_cache_destroy(cache);
}

TEST(named_targets_resolve_by_protocol_and_in_native_sidecars)
{
    struct node_cache *cache = node_cache_create();
    load_pod(cache, "", READY);
    load_service(
        cache, "shop", "a",
        "'selector': {'app': 'web'}, 'ports': [{'port': 80}, {'port': 81, 'targetPort': 9},"
        " {'port': 82, 'targetPort': 'http'}, {'port': 83, 'targetPort': 'side'},"
        " {'port': 84, 'targetPort': 'init'}, {'port': 85, 'targetPort': 'dns'},"
        " {'port': 86, 'targetPort': 'dns', 'protocol': 'UDP'}]");
    check_endpoints(cache, "a+:80:9:8080:2:0:0:53");
    node_cache_destroy(cache);
}

TEST(slices_count_only_without_a_selector_and_for_this_very_pod)
{
    struct node_cache *cache = node_cache_create();
    load_pod(cache, "", "'podIP': '10.0.0.1'");
    load_service(cache, "shop", "a",
                 "'ports': [{'name': 'x', 'port': 1}, {'name': 'y', 'port': 2}]");
    load_service(cache, "shop", "b", "'selector': {'app': 'api'}");
    const char *by_name = "'ports': [{'name': 'y', 'port': 20}],"
                          " 'endpoints': [{'targetRef': {'kind': 'Pod', 'name': 'p'}}]";
    load_slice(cache, "a-1", "a", by_name);
    load_slice(cache, "b-1", "b", by_name);
    check_endpoints(cache, "a+:0:20");

    load_slice(
        cache, "a-2", "a",
        "'ports': [{'name': 'x', 'port': 10}], 'endpoints': [{'conditions': {'ready': false},"
        " 'targetRef': {'kind': 'Pod', 'name': 'p', 'uid': 'u1'}}]");
    check_endpoints(cache, "a+:10:20");

    load_slice(cache, "a-1", "a",
               "'endpoints': [{'targetRef': {'kind': 'Pod', 'name': 'p', 'uid': 'former'}},"
               " {'targetRef': {'kind': 'Pod', 'name': 'p', 'namespace': 'other'}},"
               " {'targetRef': {'kind': 'Node', 'name': 'p'}}]");
    check_endpoints(cache, "a-:10:0");
    node_cache_destroy(cache);
}

TEST(a_pod_belongs_to_the_rollout_that_its_replica_set_is_named_after)
{
    const char *owners[][2] = {{"'ReplicaSet', 'controller': true, 'name': 'my-app-h1'", "my-app"},
                               {"'ReplicaSet', 'controller': true, 'name': 'my-app-xh1'", ""},
                               {"'ReplicaSet', 'name': 'my-app-h1'", ""},
                               {"'Job', 'controller': true, 'name': 'my-app-h1'", ""}};
    struct node_cache *cache = node_cache_create();
    for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
        load(cache,
             "{'kind': 'Pod', 'metadata': {'name': 'p', 'labels': {'" ROLLOUT_HASH_LABEL "': 'h1'},"
             " 'ownerReferences': [{'kind': %s}]}}",
             owners[i][0]);
        AUTO_FREE char *rollout = workload_rollout(node_cache_pod(cache, "p"));
        CHECK_STR(str_or(rollout, ""), owners[i][1]);
    }
    node_cache_destroy(cache);
}

TEST(system_namespaces_then_deny_then_allow)
{
    AUTO_STRLIST struct strlist allow = {0};
    AUTO_STRLIST struct strlist deny = {0};
    strlist_split(&allow, "kube-system,a,b", ',');
    strlist_add(&deny, "b");
    CHECK_INT(namespace_scope("kube-system", &allow, &deny), SCOPE_SYSTEM);
    CHECK_INT(namespace_scope("a", &allow, &deny), SCOPE_IN);
    CHECK_INT(namespace_scope("b", &allow, &deny), SCOPE_DENIED);
    CHECK_INT(namespace_scope("c", &allow, &deny), SCOPE_NOT_ALLOWED);
    strlist_add(&allow, "*");
    CHECK_INT(namespace_scope("c", &allow, &deny), SCOPE_IN);
}

TEST(any_number_of_services_may_share_a_selector)
{
    struct node_cache *cache = node_cache_create();
    load_pod(cache, "", READY);
    for (int i = 0; i < 200; i++) {
        AUTO_FREE char *name = xasprintf("s%d", i);
        load_service(cache, "shop", name, "'selector': {'app': 'web'}");
    }
    load_service(cache, "shop", "s0", "'selector': {'app': 'other'}");
    load_service(cache, "shop", "s199", "'selector': {'app': 'other'}");

    struct dict found = {0};
    node_cache_services_selecting(cache, node_cache_pod(cache, "shop/p"), &found);
    CHECK_INT(dict_count(&found), 198);
    CHECK(dict_has(&found, "s198") && !dict_has(&found, "s199"));
    dict_clear(&found, NULL);
    node_cache_destroy(cache);
}
