#include <string.h>

#include "tests/unit/consul/registration/rig.h"

TEST(one_instance_for_each_service_that_asks)
{
    RIG(rig, ROLE_PLAIN);
    rig_add_service(&rig, "more");
    rig_annotate(rig_add_service(&rig, "silent"), "service-sync", NULL);
    rig_annotate(rig_add_service(&rig, "unwilling"), "service-sync", "false");
    rig_label(rig_add_service(&rig, "ignored"), "service-ignore", "true");
    rig_annotate(rig.service, "service-tags", "a");
    rig_annotate(rig.service, "service-weight", "7");
    rig_annotate(rig.service, "service-meta-team", "pay");
    rig_annotate(rig.service, "service-meta-pod-name", "forged");
    CHECK_STR(rig_build(&rig), "shop_cart-0_cart,shop_cart-0_more");
    CHECK(!rig.proxy && !rig.problems.count);
    CHECK_JSON(rig.body,
               "{'ID': 'shop_cart-0_cart', 'Name': 'cart', 'Address': '10.0.0.1', 'Port': 7001,"
               " 'Tags': ['k8s', 'a'], 'Weights': {'Passing': 7, 'Warning': 1},"
               " 'Meta': {'managed-by': 'meshlet', 'synced-by': 'meshlet', 'pod-uid': 'u1',"
               "  'external-source': 'kubernetes', 'external-k8s-ns': 'shop', 'team': 'pay',"
               "  'external-k8s-ref-kind': 'Pod', 'external-k8s-ref-name': 'cart-0',"
               "  'external-k8s-node-name': 'n1', 'port-http': '7001', 'port-admin': '7002'},"
               " 'Checks': [{'CheckID': 'shop/shop_cart-0_cart/kubernetes-health-check',"
               "  'Name': 'Kubernetes Health Check', 'TTL': '1h', 'Status': 'passing'}]}");

    rig.options.plain = PLAIN_ALL;
    CHECK_STR(rig_build(&rig), "shop_cart-0_cart,shop_cart-0_more,shop_cart-0_silent");
    rig.options.plain = PLAIN_OFF;
    CHECK_STR(rig_build(&rig), "");
}

TEST(an_injected_pod_is_never_plain)
{
    RIG(rig, ROLE_MESH);
    rig_annotate(rig.service, "service-sync", "true");
    CHECK_STR(rig_build(&rig), "cart-0-cart");
}

TEST(only_the_default_name_takes_the_suffix)
{
    RIG(rig, ROLE_PLAIN);
    rig.options.namespace_suffix = true;
    rig_build(&rig);
    CHECK_STR(js_string(rig.body, "Name"), "cart-shop");
    rig_annotate(rig.service, "service-name", "Basket.v2");
    CHECK_STR(rig_build(&rig), "shop_cart-0_cart");
    CHECK_STR(js_string(rig.body, "Name"), "Basket.v2");
}

static int64_t
port_for(struct rig *rig, const char *annotation)
{
    rig_annotate(rig->service, "service-port", annotation);
    rig_build(rig);
    return js_int(rig->body, "Port", -1);
}

TEST(ports_resolve_to_the_pods)
{
    RIG(rig, ROLE_PLAIN);
    CHECK_INT(port_for(&rig, "admin"), 7002);
    CHECK_INT(port_for(&rig, "81"), 7002);
    CHECK_INT(port_for(&rig, "9999"), 9999);

    rig_set(rig.pod, "spec.containers", "[]");
    CHECK_INT(port_for(&rig, "admin"), 7002);
    CHECK(!js_get(rig.body, "Meta.port-http"));
    CHECK_INT(port_for(&rig, NULL), -1);
    CHECK_HAS(rig.said, "Pod/shop/cart-0 InvalidPort port 80 of Service cart");
    CHECK_HAS(rig.said, "no container port named \"api\"");

    rig_set(rig.service, "spec.ports", "[]");
    CHECK_INT(port_for(&rig, NULL), 0);
}

TEST(bad_annotations_are_the_services_problem)
{
    RIG(rig, ROLE_PLAIN);
    CHECK_REFUSED(&rig, rig.service, "service-port", "api", "Service/shop/cart InvalidPort");
    CHECK_REFUSED(&rig, rig.service, "service-port", "70000", "\"70000\"");
    CHECK_REFUSED(&rig, rig.service, "service-weight", "0", "\"0\"");
    CHECK_REFUSED(&rig, rig.service, "service-weight", "1.5", "\"1.5\"");
    CHECK_REFUSED(&rig, rig.service, "service-name", "..", "\"..\"");
    CHECK_REFUSED(&rig, rig.service, "service-sync", "yes", "\"yes\"");

    rig.options.plain = PLAIN_ALL;
    rig_annotate(rig.service, "service-sync", "no");
    CHECK_STR(rig_build(&rig), "shop_cart-0_cart");
    CHECK_HAS(rig.said, "\"no\"");
}

TEST(a_pods_own_tags_are_added_and_its_meta_and_weight_win)
{
    RIG(rig, ROLE_PLAIN);
    rig_annotate(rig.service, "service-tags", "a,b");
    rig_annotate(rig.service, "service-meta-team", "shop");
    rig_annotate(rig.service, "service-meta-version", "1");
    rig_annotate(rig.service, "service-weight", "10");
    rig_annotate(rig.pod, "service-tags", "b,v2");
    rig_annotate(rig.pod, "service-meta-version", "2");
    rig_annotate(rig.pod, "service-meta-external-k8s-ns", "other");
    rig_annotate(rig.pod, "service-weight", "3");
    rig_build(&rig);
    CHECK_JSON(js_get(rig.body, "Tags"), "['k8s', 'a', 'b', 'v2']");
    CHECK_STR(js_string(rig.body, "Meta.team"), "shop");
    CHECK_STR(js_string(rig.body, "Meta.version"), "2");
    CHECK_STR(js_string(rig.body, "Meta.external-k8s-ns"), "shop");
    CHECK_INT(js_int(rig.body, "Weights.Passing", 0), 3);

    rig_annotate(rig.pod, "service-weight", "0");
    rig_annotate(rig.pod, "service-meta-a.b", "x");
    CHECK_STR(rig_build(&rig), "shop_cart-0_cart");
    CHECK_HAS(rig.said, "Pod/shop/cart-0 InvalidWeight");
    CHECK_HAS(rig.said, "Pod/shop/cart-0 InvalidMeta");
    CHECK_INT(js_int(rig.body, "Weights.Passing", 0), 10);
    CHECK(!js_field(js_get(rig.body, "Meta"), "a.b"));
}

TEST(a_name_that_dns_cannot_serve_is_registered_and_a_problem)
{
    RIG(rig, ROLE_PLAIN);
    AUTO_FREE char *longest = xasprintf("%063d", 0), *longer = xasprintf("%064d", 0);
    const char *names[] = {"My_App", longest, "My_App.v1", "a b", longer};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        rig_annotate(rig.service, "service-name", names[i]);
        CHECK_STR(rig_build(&rig), "shop_cart-0_cart");
        CHECK_INT(strstr(rig.said, "Service/shop/cart NameNotInDNS") != NULL, i >= 2);
    }
}

static json_object *
tcp_check(struct rig *rig, const char *annotation)
{
    js_set_string(js_object(rig->service, "metadata.annotations"), "meshlet.io/check", annotation);
    rig_build(rig);
    return js_at(js_get(rig->body, "Checks"), 1);
}

TEST(the_annotation_decides_on_the_tcp_check_and_a_udp_port_gets_none)
{
    RIG(rig, ROLE_PLAIN);
    CHECK(!tcp_check(&rig, ""));
    CHECK_JSON(tcp_check(&rig, "tcp"),
               "{'CheckID': 'shop/shop_cart-0_cart/tcp-check', 'Name': 'Pod TCP Check',"
               " 'TCP': '10.0.0.1:7001', 'Interval': '5s', 'Timeout': '2.5s', 'Status': 'passing',"
               " 'Notes': 'every 5s'}");
    rig.options.plain_check = PLAIN_CHECK_TCP;
    CHECK(tcp_check(&rig, "") && !tcp_check(&rig, "off"));
    CHECK(!tcp_check(&rig, "http"));
    CHECK_HAS(rig.said, "InvalidCheck meshlet.io/check: \"http\"");

    rig_set(rig.service, "spec.ports", "[{'port': 53, 'protocol': 'UDP'}]");
    CHECK(!tcp_check(&rig, "tcp") && rig.body);
    rig_set(rig.service, "spec.ports", "[]");
    CHECK(!tcp_check(&rig, "tcp") && rig.body);
}

TEST(the_hosts_address_comes_with_a_host_port_else_a_node_port)
{
    RIG(rig, ROLE_PLAIN);
    rig.options.plain_address = PLAIN_ADDRESS_HOST;
    CHECK_STR(rig_build(&rig), " !cart");
    CHECK_HAS(rig.said,
              "Pod/shop/cart-0 InvalidAddress it is to have its node's address, but has no");
    rig_set(rig.pod, "status.hostIP", "'192.0.2.7'");
    CHECK_STR(rig_build(&rig), " !cart");
    CHECK_HAS(rig.said, "port 7001 has neither a hostPort nor a nodePort");

    js_set_int(js_at(js_get(rig.service, "spec.ports"), 0), "nodePort", 30080);
    rig_build(&rig);
    CHECK_STR(js_string(rig.body, "Address"), "192.0.2.7");
    CHECK_INT(js_int(rig.body, "Port", 0), 30080);
    CHECK(js_is(rig.body, "Meta.port-http", "30080") && !js_get(rig.body, "Meta.port-admin"));
    CHECK(!tcp_check(&rig, "tcp") && rig.body);
    rig_set(rig.pod, "spec.containers",
            "[{'ports': [{'containerPort': 7001, 'hostPort': 53, 'protocol': 'UDP'},"
            " {'containerPort': 7001, 'hostPort': 9000, 'hostIP': '127.0.0.1'},"
            " {'name': 'api', 'containerPort': 7001, 'hostPort': 8001}]}]");
    rig_build(&rig);
    CHECK_INT(js_int(rig.body, "Port", 0), 8001);
    CHECK_STR(js_string(tcp_check(&rig, "tcp"), "TCP"), "192.0.2.7:8001");

    json_object *annotations = js_object(rig.service, "metadata.annotations");
    js_set_string(annotations, "meshlet.io/address", "pod");
    rig_build(&rig);
    CHECK_STR(js_string(rig.body, "Address"), "10.0.0.1");
    js_set_string(annotations, "meshlet.io/address", "node");
    CHECK_STR(rig_build(&rig), " !cart");
    CHECK_HAS(rig.said, "Service/shop/cart InvalidAddress");
}
