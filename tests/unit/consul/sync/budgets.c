/* What one tenant's pods, Services and annotations may come to. */
#include "tests/unit/consul/sync/rig.h"

/* The annotation 'key' with so many entries, as a JSON member. */
static char *
list_of(const char *key, int count)
{
    struct text text = {0};
    text_format(&text, "'~/%s': '", key);
    for (int i = 0; i < count; i++) {
        text_format(&text, "%su%d:%d", i ? "," : "", i, 1024 + i);
    }
    text_putc(&text, '\'');
    return text_steal(&text);
}

static void
put_services(struct node *node, int count)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *name = xasprintf("s%d", i);
        node_put_service(node, "shop", name, true);
    }
}

/* The instance stays, and follows its pod to the end. */
static void
check_over_budget(struct node *node, const char *annotations, const char *limit)
{
    node_put_pod(node, (struct test_pod){.annotations = annotations});
    CHECK_SYNC(node, "");
    REQUIRE(node->problems.count == 1);
    CHECK_INT(node->problems.items[0].code, REASON_OVER_BUDGET);
    CHECK_PROBLEM(node, limit);
    node_put_pod(node, (struct test_pod){.annotations = annotations, .unready = true});
    CHECK_SYNC(node, "mark web-0-web critical");
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, "deregister web-0-web-sidecar-proxy?; deregister web-0-web?");
}

TEST(a_list_is_taken_up_to_its_limit)
{
    static const char *const keys[] = {"connect-service-upstreams", "service-tags"};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        AUTO_NODE struct node *node = node_with_web();
        AUTO_FREE char *most = list_of(keys[i], 1000), *more = list_of(keys[i], 1001);
        node_put_pod(node, (struct test_pod){.annotations = most});
        AUTO_FREE char *writes = node_sync(node);
        CHECK_HAS(writes, "register web-0-web-sidecar-proxy");
        check_over_budget(node, more, "lists more than the limit of 1000");
    }
}

TEST(services_and_annotations_are_bounded_as_a_product)
{
    static const struct {
        int services, upstreams;
        const char *limit;
    } cases[] = {
        {40, 500, "limit for one pod is 512 KiB"},
        {100, 0, "101 instances, and the limit for one pod is 100"},
        {1000, 0, "1001 Services select it"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_NODE struct node *node = node_with_web();
        AUTO_FREE char *upstreams = list_of("connect-service-upstreams", cases[i].upstreams);
        put_services(node, cases[i].services);
        check_over_budget(node, upstreams, cases[i].limit);
    }
}

TEST(a_service_over_its_limit_fails_alone)
{
    AUTO_NODE struct node *node = node_create();
    AUTO_FREE char *tags = list_of("service-tags", 1001);
    AUTO_FREE char *service = xasprintf(
        "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'big', "
        "'annotations': {'~/service-sync': 'true', %s}}, 'spec': {'selector': {'app': 'x'}}}",
        tags);
    node_load(node, service);
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){.plain = true});
    CHECK_SYNC(node, "register shop_web-0_web; mark shop_web-0_web passing");
    REQUIRE(node->problems.count == 1);
    CHECK_STR(node->problems.items[0].object, "Service/shop/big");
}

TEST(a_full_namespace_keeps_what_it_has_and_hinders_no_other)
{
    AUTO_NODE struct node *node = node_with_web();
    AUTO_TEXT struct text tags = {0};
    text_format(&tags, "'~/service-tags': '%0250000d'", 0);
    for (int i = 1; i <= 17; i++) {
        AUTO_FREE char *name = xasprintf("web-%d", i);
        node_put_pod(node, (struct test_pod){.name = name, .annotations = tags.data, .born = i});
    }
    node_put_service(node, "b", "db", true);
    node_put_pod(node, (struct test_pod){.ns = "b", .annotations = tags.data, .born = 30});
    AUTO_FREE char *writes = node_sync(node);
    CHECK_HAS(writes, "register web-0-db;");
    REQUIRE(node->problems.count == 1);
    CHECK_STR(node->problems.items[0].object, "Pod/shop/web-17");
    CHECK_PROBLEM(node, "8 MiB");
    node_restart(node);
    CHECK_SYNC(node, "");
    CHECK_INT(node->problems.count, 1);

    node_delete_pod(node, "shop/web-1");
    xreplace(&writes, node_sync(node));
    CHECK_HAS(writes, "register web-17-web;");
}

TEST(a_proxy_too_large_to_read_back_is_still_ours)
{
    AUTO_FREE char *upstreams = list_of("connect-service-upstreams", 1001);
    for (int mended = 0; mended < 2; mended++) {
        AUTO_NODE struct node *node = node_with_web();
        json_object *proxy =
            js_object(js_field(node->services, "web-0-web-sidecar-proxy"), "Proxy");
        for (int i = 0; i < JS_MAX_CONTAINERS; i++) {
            js_append_object(js_ensure_array(proxy, "Upstreams"));
        }
        node_restart(node);
        if (mended) {
            CHECK_SYNC(node, "register web-0-web-sidecar-proxy");
        } else {
            check_over_budget(node, upstreams, "limit of 1000");
        }
    }
}
