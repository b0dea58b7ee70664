#include <string.h>

#include "tests/unit/consul/registration/rig.h"

#define MESH_META                                                                                  \
    "{'pod-name': 'cart-0', 'k8s-service-name': 'cart', 'k8s-namespace': 'shop', 'pod-uid': 'u1'," \
    " 'managed-by': 'consul-k8s-endpoints-controller', 'synced-by': 'meshlet'}"

TEST(a_service_and_its_proxy)
{
    RIG(rig, ROLE_MESH);
    rig_annotate(rig.pod, "connect-service", " basket ");
    rig_annotate(rig.pod, "connect-service-port", "api");
    CHECK_STR(rig_build(&rig), "cart-0-basket");
    CHECK_STR(rig.said, "");
    CHECK_JSON(rig.body, "{'ID': 'cart-0-basket', 'Name': 'basket', 'Address': '10.0.0.1',"
                         " 'Port': 7001, 'Meta': " MESH_META ", 'Checks': [{'TTL': '1h',"
                         " 'CheckID': 'shop/cart-0-basket/kubernetes-health-check',"
                         " 'Name': 'Kubernetes Health Check', 'Status': 'passing'}]}");
    CHECK_JSON(rig.proxy,
               "{'Kind': 'connect-proxy', 'ID': 'cart-0-basket-sidecar-proxy', 'Port': 20000,"
               " 'Name': 'basket-sidecar-proxy', 'Address': '10.0.0.1', 'Meta': " MESH_META ","
               " 'Proxy': {'DestinationServiceName': 'basket', 'LocalServicePort': 7001,"
               "  'DestinationServiceID': 'cart-0-basket', 'LocalServiceAddress': '127.0.0.1'},"
               " 'Checks': [{'Name': 'Proxy Public Listener', 'TCP': '10.0.0.1:20000',"
               "  'Interval': '10s', 'DeregisterCriticalServiceAfter': '10m'},"
               "  {'Name': 'Destination Alias', 'AliasService': 'cart-0-basket'}]}");
}

TEST(renaming_leaves_no_trace_of_the_old_id)
{
    RIG(rig, ROLE_MESH);
    rig_build(&rig);
    rig_render(&rig, "other");
    CHECK_STR(js_string(rig.proxy, "ID"), "other-sidecar-proxy");
    CHECK_HAS(js_dump(rig.body), "shop/other/kubernetes-health-check");
    CHECK(!strstr(js_dump(rig.body), "cart-0-cart") && !strstr(js_dump(rig.proxy), "cart-0-cart"));
}

TEST(bad_ports_names_and_booleans_are_quoted)
{
    RIG(rig, ROLE_MESH);
    static const char *const ports[] = {"0", "65536", "-1", "0x50", "80.0", "web", "8 0"};
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
        AUTO_FREE char *quoted = str_quote(ports[i]);
        CHECK_REFUSED(&rig, rig.pod, "connect-service-port", ports[i], quoted);
    }
    CHECK_HAS(rig.said, "Pod/shop/cart-0 InvalidPort consul.hashicorp.com/connect-service-port");
    CHECK_REFUSED(&rig, rig.pod, "connect-service", "a\nb", "\"a\\nb\" cannot be");
    CHECK_REFUSED(&rig, rig.pod, "connect-service", "a/../b", "InvalidName");
    CHECK_REFUSED(&rig, rig.pod, "enable-metrics", "yes", "\"yes\" is not a boolean");
    CHECK_REFUSED(&rig, rig.pod, "use-proxy-health-check", "tRUE", "\"tRUE\"");

    rig_annotate(rig.pod, "enable-metrics", "on");
    CHECK_REFUSED(&rig, rig.pod, "connect-service-port", "web", "\"on\"");
    CHECK_INT(rig.problems.count, 2);
}

TEST(metrics_follow_the_annotation_then_the_setting)
{
    RIG(rig, ROLE_MESH);
    const char *address = "Proxy.Config.envoy_prometheus_bind_addr";
    rig.options.metrics = true;
    rig_build(&rig);
    CHECK_STR(js_string(rig.proxy, address), "0.0.0.0:20200");
    rig_annotate(rig.pod, "prometheus-scrape-port", "ops");
    rig_build(&rig);
    CHECK_STR(js_string(rig.proxy, address), "0.0.0.0:7002");
    CHECK_REFUSED(&rig, rig.pod, "prometheus-scrape-port", "1023", "\"1023\"");

    rig_annotate(rig.pod, "enable-metrics", "F");
    rig_annotate(rig.pod, "prometheus-scrape-port", "1023");
    CHECK_STR(rig_build(&rig), "cart-0-cart");
    CHECK(!js_get(rig.proxy, "Proxy.Config"));
    CHECK_HAS(rig.said, "\"1023\"");
}

TEST(multi_port_counts_up_and_skips_unlisted_services)
{
    RIG(rig, ROLE_MESH);
    rig_add_service(&rig, "admin");
    rig_add_service(&rig, "unlisted");
    rig_set(rig.pod, "status.podIP", "'fd00::1'");
    rig_annotate(rig.pod, "connect-service", "cart, admin");
    rig_annotate(rig.pod, "connect-service-port", "api, 7002");
    rig_annotate(rig.pod, "connect-service-upstreams", "db:5000");
    rig_annotate(rig.pod, "use-proxy-health-check", "1");
    CHECK_STR(rig_build(&rig), "cart-0-admin,cart-0-cart");
    CHECK_STR(rig.said, "");
    CHECK_INT(js_int(rig.body, "Port", 0), 7002);
    CHECK_INT(js_int(rig.proxy, "Port", 0), 20001);
    CHECK_HAS(js_dump(rig.proxy), "\"HTTP\":\"http://[fd00::1]:21001/ready\"");
    CHECK(!js_get(rig.proxy, "Proxy.Upstreams"));
    CHECK_INT(rig.built.items[1].proxy->sidecar->n_upstreams, 1);

    rig_annotate(rig.pod, "connect-service-port", "api,nope");
    CHECK_STR(rig_build(&rig), "cart-0-cart !admin");
    rig_annotate(rig.pod, "connect-service-port", "api");
    CHECK_STR(rig_build(&rig), " !admin !cart !unlisted");
    CHECK_HAS(rig.said, "\"cart, admin\" lists 2");
}

TEST(multi_port_lists_must_agree)
{
    RIG(rig, ROLE_MESH);
    CHECK_REFUSED(&rig, rig.pod, "connect-service-port", "1,2", "\"1,2\" lists 2");
    CHECK_REFUSED(&rig, rig.pod, "connect-service", "cart,b", "InvalidMultiPort");
    rig_annotate(rig.pod, "connect-service-port", "1,2");
    CHECK_REFUSED(&rig, rig.pod, "connect-service", "cart,cart", "listed twice");
}

TEST(several_services_under_their_own_names)
{
    RIG(rig, ROLE_MESH);
    json_object *canary = rig_add_service(&rig, "canary");
    CHECK_STR(rig_build(&rig), "cart-0-canary,cart-0-cart");
    CHECK_HAS(rig.said,
              "MultipleServices the pod is registered for each of the Services canary, cart");

    rig_annotate(rig.pod, "kubernetes-service", "canary");
    CHECK_STR(rig_build(&rig), "cart-0-canary");
    CHECK_STR(rig.said, "");
    rig_label(canary, "service-ignore", "True");
    CHECK_STR(rig_build(&rig), "");
    rig_annotate(rig.pod, "kubernetes-service", NULL);
    CHECK_STR(rig_build(&rig), "cart-0-cart");
    CHECK_STR(rig.said, "");
}

TEST(several_services_under_one_name_are_one_instance)
{
    RIG(rig, ROLE_MESH);
    rig_add_service(&rig, "canary");
    rig_annotate(rig.pod, "connect-service", "web");
    CHECK_STR(rig_build(&rig), "cart-0-web");
    CHECK_STR(rig.said, "");
    CHECK_STR(js_string(rig.body, "Meta.k8s-service-name"), "canary");

    strlist_add(&rig.current, "gone");
    strlist_add(&rig.current, "cart");
    rig_build(&rig);
    CHECK_STR(js_string(rig.body, "Meta.k8s-service-name"), "cart");

    rig_annotate(rig.pod, "connect-service-port", "nope");
    CHECK_STR(rig_build(&rig), " !cart !canary !gone");
}

TEST(a_legacy_pod_has_an_id_and_no_bodies)
{
    RIG(rig, ROLE_LEGACY);
    rig_annotate(rig.pod, "connect-service", "old");
    rig_annotate(rig.pod, "connect-service-upstreams", "not ours to read");
    CHECK_STR(rig_build(&rig), "cart-0-old");
    CHECK_INT(registration_role(rig.view), ROLE_LEGACY);
    CHECK(!rig.body && !rig.proxy && !rig.problems.count);
}

TEST(consul_namespaces)
{
    RIG(rig, ROLE_MESH);
    rig.options.destination_namespace = "apps";
    rig.options.mirroring_prefix = "k8s-";
    rig.options.namespaces = true;
    rig_build(&rig);
    CHECK_STR(js_string(rig.proxy, "Namespace"), "apps");
    rig.options.namespace_mirroring = true;
    rig_build(&rig);
    CHECK_STR(js_string(rig.body, "Namespace"), "k8s-shop");
    CHECK_STR(rig.built.items[0].service->consul_ns, "k8s-shop");
    rig.options.namespaces = false;
    rig_build(&rig);
    CHECK(!js_get(rig.body, "Namespace") && !rig.built.items[0].service->consul_ns);
}

static void
check_health(struct rig *rig, const char *status, const char *output)
{
    rig_build(rig);
    AUTO_FREE char *got = check_output(rig->view->meta.key, rig->view->meta.deleting,
                                       check_is_passing(rig->view, &rig->endpoints.items[0]));
    CHECK_STR(js_string(js_at(js_get(rig->body, "Checks"), 0), "Status"), status);
    CHECK_STR(got, output);
}

TEST(health_follows_readiness_until_the_pod_terminates)
{
    RIG(rig, ROLE_MESH);
    rig_set(rig.pod, "status.conditions", "[]");
    check_health(&rig, "critical", "Pod \"shop/cart-0\" is not ready");
    rig_set(rig.service, "spec.publishNotReadyAddresses", "true");
    check_health(&rig, "passing", "Kubernetes health checks passing");
    rig_set(rig.pod, "metadata.deletionTimestamp", "'2026-01-01T00:00:00Z'");
    check_health(&rig, "critical", "Pod \"shop/cart-0\" is terminating");
}

TEST(a_pod_of_consul_k8s_1_is_not_registered)
{
    RIG(rig, ROLE_MESH);
    CHECK_REFUSED(&rig, rig.pod, "connect-k8s-version", "v1.0.0-beta1", "UnsupportedInjector");
    CHECK_REFUSED(&rig, rig.pod, "consul-k8s-version", "v1.4.0 (2e3c4f1)", "UnsupportedInjector");
    rig_annotate(rig.pod, "connect-k8s-version", "v0.49.8");
    CHECK_STR(rig_build(&rig), "cart-0-cart");
}
