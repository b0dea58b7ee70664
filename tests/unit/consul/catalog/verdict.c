#include "consul/catalog/verdict.h"

#include <stdlib.h>

#include "tests/unit/consul/sync/rig.h"

#define CERTAIN ((struct certainty){true, true, true, true})

static int
judge(struct node *node, struct certainty certain)
{
    AUTO_PLAN struct sync_plan plan = planner_run(&node->world, "shop/web-0");
    const struct pod *pod = node_cache_pod(node->cache, "shop/web-0");
    return (int) verdict_of(&plan, &node->world, pod, certain).kind;
}

TEST(a_pod_is_registered_once_the_agent_has_all_of_it)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    CHECK_INT(judge(node, CERTAIN), VERDICT_PENDING);

    node->refuse = "register web-0-web-sidecar-proxy";
    node->refuse_status = 400;
    free(node_sync(node));
    CHECK_INT(judge(node, CERTAIN), VERDICT_BLOCKED);

    AUTO_NODE struct node *whole = node_with_web();
    CHECK_INT(judge(whole, CERTAIN), VERDICT_REGISTERED);
    CHECK_INT(judge(whole, (struct certainty){true, true, true, .agent = false}), VERDICT_PENDING);
    node_put_pod(whole, (struct test_pod){.uid = "its-successor"});
    CHECK_INT(judge(whole, CERTAIN), VERDICT_PENDING);
}

TEST(a_bad_annotation_blocks_only_what_is_not_registered)
{
    struct test_pod bad = {.annotations = "'~/connect-service-port': '70000'"};
    AUTO_NODE struct node *held = node_with_web();
    node_put_pod(held, bad);
    CHECK_INT(judge(held, CERTAIN), VERDICT_REGISTERED);

    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, bad);
    CHECK_INT(judge(node, CERTAIN), VERDICT_BLOCKED);
}

TEST(a_pod_of_a_newer_injector_is_left_to_it)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){.annotations = "'~/consul-k8s-version': 'v1.4.0'"});
    CHECK_INT(judge(node, CERTAIN), VERDICT_UNWANTED);
}

TEST(a_pod_is_unwanted_only_by_what_is_known)
{
    AUTO_NODE struct node *node = node_create();
    node_put_pod(node, (struct test_pod){0});
    CHECK_INT(judge(node, (struct certainty){true, true, true, .agent = false}), VERDICT_UNWANTED);
    CHECK_INT(judge(node, (struct certainty){.settings = true}), VERDICT_PENDING);
    CHECK_INT(judge(node, (struct certainty){.services = true}), VERDICT_PENDING);
    node->world.services_unlisted = true;
    CHECK_INT(judge(node, CERTAIN), VERDICT_PENDING);

    node->world.yielding = true;
    CHECK_INT(judge(node, CERTAIN), VERDICT_UNWANTED);
    CHECK_INT(judge(node, (struct certainty){true, true, .yielding = false}), VERDICT_PENDING);
}
