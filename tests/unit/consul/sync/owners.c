/* Whose instance, whose ID and whose name. */
#include "k8s/util/backoff.h"
#include "k8s/util/scalar.h"
#include "tests/unit/consul/sync/rig.h"

#define LEFT(pod)                                                                                  \
    "{'ID': '" pod "-web', 'Name': 'web', 'Address': '10.0.0.1', 'Meta': {'pod-name': '" pod "',"  \
    " 'k8s-namespace': 'shop', 'k8s-service-name': 'web',"                                         \
    " 'managed-by': 'consul-k8s-endpoints-controller'}, 'Checks': [{'Status': 'passing',"          \
    " 'CheckID': 'shop/" pod "-web/kubernetes-health-check'}]}"
#define FOREIGN "{'ID': 'web-0-web', 'Name': 'web', 'Address': '10.0.0.1'}"

static const char *
namespace_of(struct node *node, const char *id)
{
    return str_or(js_string(js_field(node->services, id), "Meta.k8s-namespace"), "none");
}

static void
sync_quietly(struct node *node)
{
    AUTO_FREE char *writes UNUSED = node_sync(node);
}

TEST(what_consul_k8s_left_is_adopted_in_place_once_it_has_stopped)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    node_put_pod(node, (struct test_pod){.name = "job", .plain = true});
    node_register(node, LEFT("web-0"));
    node_register(node, LEFT("gone"));

    node->world.yielding = true;
    CHECK_SYNC(node, "register shop_job_web; mark shop_job_web passing");
    node->world.yielding = false;
    node->options.mesh = false;
    CHECK_SYNC(node, "");
    CHECK_INT(node->problems.count, 0);
    node->options.mesh = true;
    CHECK_SYNC(node, "register web-0-web; register web-0-web-sidecar-proxy; "
                     "mark web-0-web passing; deregister gone-web?");
}

TEST(an_id_that_another_holds_is_a_problem)
{
    AUTO_NODE struct node *node = node_create();
    node_register(node, FOREIGN);
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    CHECK_SYNC(node, "");
    CHECK_PROBLEM(node, "\"web-0-web\" is held by an instance that is not meshlet's");
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, "");
}

TEST(of_two_pods_with_one_id_the_older_gets_it_and_the_other_keeps_its_suffix)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "a", "web", true);
    node_put_service(node, "b", "web", true);
    node_put_pod(node, (struct test_pod){.ns = "a", .born = 2});
    node_put_pod(node, (struct test_pod){.ns = "b", .born = 1});
    sync_quietly(node);
    CHECK_STR(namespace_of(node, "web-0-web"), "b");
    CHECK_STR(namespace_of(node, "web-0-web-a-sidecar-proxy"), "a");

    node_delete_pod(node, "b/web-0");
    CHECK_SYNC(node, "deregister web-0-web-sidecar-proxy?; deregister web-0-web?");
    node_put_pod(node, (struct test_pod){.ns = "b", .uid = "second", .born = 3});
    node_empty_consul(node);
    sync_quietly(node);
    CHECK_STR(namespace_of(node, "web-0-web"), "b");
    CHECK_STR(namespace_of(node, "web-0-web-a"), "a");
    node_restart(node);
    CHECK_SYNC(node, "");

    node_empty_consul(node);
    node_restart(node);
    sync_quietly(node);
    CHECK_STR(namespace_of(node, "web-0-web"), "a");
    CHECK_STR(namespace_of(node, "web-0-web-b"), "b");
}

TEST(two_instances_of_one_pod_never_fight_over_an_id)
{
    for (int guard = 0; guard < 2; guard++) {
        AUTO_NODE struct node *node = node_with_web();
        node->options.name_guard = guard;
        node_put_service(node, "shop", "web-sidecar-proxy", true);
        CHECK_SYNC(node, "");
        REQUIRE(node->problems.count == 2);
        CHECK_HAS(node->problems.items[1].message, "held by another instance of this pod");
    }

    /* The suffix makes web's ID the one that the Service web-b has. */
    AUTO_NODE struct node *node = node_with_web();
    node_put_service(node, "b", "web", true);
    node_put_service(node, "b", "web-b", true);
    node_put_pod(node, (struct test_pod){.ns = "b", .born = 1});
    CHECK_SYNC(node, "register web-0-web-b; register web-0-web-b-b; "
                     "register web-0-web-b-sidecar-proxy; register web-0-web-b-b-sidecar-proxy; "
                     "mark web-0-web-b-b passing; mark web-0-web-b passing");
    node_restart(node);
    CHECK_SYNC(node, "");
}

TEST(an_id_that_a_gone_pod_holds_is_waited_for_not_suffixed)
{
    AUTO_NODE struct node *node = node_with_web();
    node_delete_pod(node, "shop/web-0");
    node_put_service(node, "b", "web", true);
    node_put_pod(node, (struct test_pod){.ns = "b"});
    CHECK_SYNC(node,
               "deregister web-0-web-sidecar-proxy?; deregister web-0-web?; "
               "register web-0-web; register web-0-web-sidecar-proxy; mark web-0-web passing");
}

TEST(a_new_name_needs_leave_but_is_never_taken_away)
{
    AUTO_NODE struct node *node = node_create();
    const struct name_verdict refusal =
        name_verdict_make(NAME_REFUSED, REASON_NAME_CONFLICT, "taken");
    node_put_service(node, "shop", "vault", true);
    node_put_pod(node, (struct test_pod){.plain = true});
    node->verdict = refusal;
    CHECK_SYNC(node, "");
    CHECK_PROBLEM(node, "taken");
    CHECK_STR(text_cstr(&node->claim), "vault through shop/vault");

    node->verdict = (struct name_verdict){.answer = NAME_WAITING};
    CHECK_SYNC(node, "");
    CHECK(!node->problems.count && instance_table_get(node->table, "shop_web-0_vault"));

    node->verdict.answer = NAME_ALLOWED;
    CHECK_SYNC(node, "register shop_web-0_vault; mark shop_web-0_vault passing");
    node->verdict = refusal;
    node_restart(node);
    node_empty_consul(node);
    CHECK_SYNC(node, "register shop_web-0_vault; mark shop_web-0_vault passing");
    CHECK_STR(text_cstr(&node->claim), "vault through shop/vault, in force");
}

TEST(with_the_guard_off_a_mesh_pod_is_refused_only_a_reserved_name)
{
    AUTO_NODE struct node *node = node_create();
    node->options.name_guard = true;
    node->verdict = name_verdict_make(NAME_REFUSED, REASON_NAME_CONFLICT, "taken");
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    node_put_pod(node, (struct test_pod){
                           .name = "x", .annotations = "'~/connect-service': 'Consul'", .born = 1});
    CHECK_SYNC(node, "");
    CHECK_INT(node->problems.count, 2);

    node->options.name_guard = false;
    CHECK_SYNC(node,
               "register web-0-web; register web-0-web-sidecar-proxy; mark web-0-web passing");
    CHECK_PROBLEM(node, "\"Consul\" is reserved");
}

TEST(an_upstream_in_another_datacenter_waits_for_a_mesh_gateway)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_pod(node,
                 (struct test_pod){.annotations = "'~/connect-service-upstreams': 'db:1:dc2'"});
    CHECK_SYNC(node, "");
    CHECK_PROBLEM(node, "\"db:1:dc2\" names a datacenter");

    node->proxy_defaults = "[{\"Name\": \"global\", \"MeshGateway\": {\"Mode\": \"local\"}}]";
    node->world.now = node->wake_at;
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy");
    CHECK_INT(node->problems.count, 0);
}

TEST(a_legacy_pod_gets_only_a_check_and_only_on_its_own_instance)
{
    AUTO_NODE struct node *node = node_create();
    node_register(node, FOREIGN);
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){.legacy = true, .ip = "10.0.0.9"});
    CHECK_SYNC(node, "");
    node_put_pod(node, (struct test_pod){.legacy = true});
    CHECK_SYNC(node, "add check shop/web-0-web/kubernetes-health-check; mark web-0-web passing");
    node_restart(node);
    CHECK_SYNC(node, "");

    node_delete_pod(node, "shop/web-0");
    node_restart(node);
    CHECK_SYNC(node, "mark web-0-web critical?");
    CHECK(js_field(node->services, "web-0-web") != NULL);
}

static void
change_something(struct node *node, struct rng *rng, int round)
{
    static const char *const namespaces[] = {"a", "b"}, *const names[] = {"p", "q", "r"};
    static const char *const tags[] = {NULL, "'~/service-tags': 'x'", "'~/connect-service': 'z'"};
    const char *ns = namespaces[rng_between(rng, 0, 1)], *name = names[rng_between(rng, 0, 2)];
    AUTO_FREE char *key = object_key(ns, name);
    AUTO_FREE char *new_uid = xasprintf("u%d", round);
    const struct pod *old = node_cache_pod(node->cache, key);
    AUTO_FREE char *uid = xstrdup(old && rng_between(rng, 0, 3) ? old->meta.uid : new_uid);

    int64_t choice = rng_between(rng, 0, 9);
    if (choice < 5) {
        node_put_pod(node, (struct test_pod){.ns = ns,
                                             .name = name,
                                             .uid = uid,
                                             .plain = *name == 'r',
                                             .annotations = tags[rng_between(rng, 0, 2)],
                                             .unready = rng_between(rng, 0, 1)});
    } else if (choice < 6) {
        node_delete_pod(node, key);
    } else if (choice < 8) {
        node_put_service(node, ns, rng_between(rng, 0, 1) ? "s" : "t", rng_between(rng, 0, 3));
    } else if (choice < 9) {
        node_restart(node);
    } else {
        node_empty_consul(node);
    }
}

/* What Consul serves, whatever the IDs. */
static char *
summary(struct node *node)
{
    AUTO_STRLIST struct strlist lines = {0};
    JS_FOR_EACH_FIELD (service, node->services) {
        json_object *check = NULL;
        JS_FOR_EACH_FIELD (each, node->checks) {
            check = js_is(each.value, "ServiceID", service.name) ? each.value : check;
        }
        strlist_take(&lines,
                     xasprintf("%s %s %s %s", js_string(service.value, "Meta.pod-uid"),
                               js_string(service.value, "Service"),
                               js_dump(js_get(service.value, "Tags")), js_string(check, "Status")));
    }
    strlist_sort(&lines);
    return strlist_join(&lines, "\n");
}

TEST(any_history_ends_where_a_fresh_start_would)
{
    for (uint64_t seed = 1; seed <= 30; seed++) {
        struct rng rng = {seed};
        AUTO_NODE struct node *node = node_create();
        node_load(node, "{'kind': 'Namespace', 'metadata': {'name': 'a', 'annotations': "
                        "{'meshlet.io/consul-names': '*'}}}");
        node_load(node, "{'kind': 'Namespace', 'metadata': {'name': 'b', 'annotations': "
                        "{'meshlet.io/consul-names': '*'}}}");
        for (int round = 0; round < 60; round++) {
            change_something(node, &rng, round);
            if (rng_between(&rng, 0, 1)) {
                sync_quietly(node);
            }
        }
        sync_quietly(node);
        node_restart(node);
        CHECK_SYNC(node, "");

        AUTO_FREE char *grown = summary(node);
        node_empty_consul(node);
        node_restart(node);
        sync_quietly(node);
        AUTO_FREE char *fresh = summary(node);
        CHECK_STR(grown, fresh);
    }
}

TEST(reserved_names_are_refused_without_the_guard_too)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "shop", "vault-sidecar-proxy", true);
    node_put_pod(node, (struct test_pod){0});
    CHECK_SYNC(node, "");
    CHECK_PROBLEM(node, "is reserved");
}

TEST(a_mesh_id_made_to_look_plain_keeps_no_other_tenant_out)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "evil", "web", true);
    node_put_pod(node, (struct test_pod){.ns = "evil",
                                         .name = "my",
                                         .annotations = "'~/connect-service': 'shop_job_web'"});
    sync_quietly(node);
    CHECK_STR(namespace_of(node, "my-shop_job_web"), "evil");

    node_put_service(node, "my-shop", "web", true);
    node_put_pod(node, (struct test_pod){.ns = "my-shop", .name = "job", .plain = true});
    CHECK_SYNC(node, "register _my-shop_job_web; mark _my-shop_job_web passing");
    node_delete_pod(node, "evil/my");
    sync_quietly(node);
    node_restart(node);
    CHECK_SYNC(node, "");
}

TEST(a_replacement_waits_for_its_id_while_consul_refuses_to_free_it)
{
    AUTO_NODE struct node *node = node_with_web();
    node->refuse = "deregister";
    node->refuse_status = 400;
    node_put_pod(node, (struct test_pod){.uid = "its-successor"});
    sync_quietly(node);
    CHECK(!instance_table_get(node->world.table, "web-0-web-shop"));

    node->refuse = NULL;
    node_restart(node);
    sync_quietly(node);
    CHECK_STR(instance_table_get(node->world.table, "web-0-web")->pod_uid, "its-successor");
}

TEST(a_replacement_does_not_wait_for_an_id_that_is_stuck_in_another_consul_namespace)
{
    AUTO_NODE struct node *node = node_create();
    node->options.namespaces = node->options.namespace_mirroring = true;
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    sync_quietly(node);

    node->options.mirroring_prefix = "k8s-";
    node->refuse = "deregister";
    node->refuse_status = 400;
    node_put_pod(node, (struct test_pod){.uid = "its-successor"});
    sync_quietly(node);
    json_object *spare = js_field(node->services, "web-0-web-shop");
    CHECK_STR(js_string(spare, "Meta.pod-uid"), "its-successor");
    CHECK_STR(js_string(spare, "Namespace"), "k8s-shop");
}

TEST(a_tenant_that_takes_every_likely_id_keeps_no_pod_out)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "evil", "web", true);
    node_put_service(node, "evil", "web-shop", true);
    node_put_service(node, "evil", "web-shop-2", true);
    node_put_pod(node, (struct test_pod){.ns = "evil"});
    sync_quietly(node);
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){.born = 1});
    sync_quietly(node);
    CHECK_STR(namespace_of(node, "web-0-web-shop-3-sidecar-proxy"), "shop");

    node_delete_pod(node, "evil/web-0");
    sync_quietly(node);
    node_restart(node);
    CHECK_SYNC(node, "");
    CHECK_STR(namespace_of(node, "web-0-web-shop-3"), "shop");
}

TEST(while_we_yield_ours_follow_their_pods_and_nothing_else_is_touched)
{
    AUTO_NODE struct node *node = node_with_web();
    node_register(node, LEFT("gone"));
    node_register(node, LEFT("web-1"));
    node->world.yielding = true;
    node_put_pod(node, (struct test_pod){.name = "web-1", .unready = true});
    node_put_pod(node, (struct test_pod){.unready = true, .annotations = "'~/service-tags': 'x'"});
    CHECK_SYNC(node, "mark web-0-web critical");
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, "deregister web-0-web-sidecar-proxy?; deregister web-0-web?");
}
