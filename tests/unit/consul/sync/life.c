/* A pod's instances through its life, and through failures. */
#include "k8s/util/scalar.h"
#include "tests/unit/consul/sync/rig.h"

#define REGISTER "register web-0-web; register web-0-web-sidecar-proxy"
#define DEREGISTER "deregister web-0-web-sidecar-proxy?; deregister web-0-web?"
#define BAD_UPSTREAM "'~/connect-service-upstreams': 'db'"

TEST(a_converged_node_writes_nothing_even_after_a_restart)
{
    AUTO_NODE struct node *node = node_with_web();
    node_list(node);
    CHECK_SYNC(node, "");
    node_restart(node);
    CHECK_SYNC(node, "");
}

TEST(a_terminating_pod_goes_critical_and_leaves_proxy_first)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_pod(node, (struct test_pod){.deleting = true});
    CHECK_SYNC(node, "mark web-0-web critical");
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, DEREGISTER);
    CHECK_INT(dict_count(instance_table_all(node->table)), 0);
}

TEST(a_terminating_pod_is_never_registered_or_put_back)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_pod(node, (struct test_pod){.deleting = true});
    node_put_pod(node, (struct test_pod){.name = "web-1", .deleting = true});
    node_empty_consul(node);
    CHECK_SYNC(node, "");
}

TEST(a_new_pod_of_the_same_name_does_not_inherit_the_check)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_pod(node, (struct test_pod){.uid = "second", .unready = true});
    CHECK_SYNC(node, DEREGISTER "; " REGISTER "; mark web-0-web critical");
}

TEST(traffic_stops_before_a_rewrite_and_starts_after_one)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_pod(node, (struct test_pod){.ip = "10.0.0.2", .unready = true});
    CHECK_SYNC(node, "mark web-0-web critical; " REGISTER "; mark web-0-web critical");
    node_put_pod(node, (struct test_pod){.ip = "10.0.0.3"});
    CHECK_SYNC(node, REGISTER "; mark web-0-web passing");
}

TEST(a_renamed_service_is_made_before_the_old_one_goes)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_pod(node, (struct test_pod){.annotations = "'~/connect-service': 'www'"});
    node->refuse = "register";
    node->refuse_status = 403;
    CHECK_SYNC(node, "register web-0-www (refused)");
    CHECK_PROBLEM(node, "Consul refused to register web-0-www: no");

    node->refuse = NULL;
    CHECK_SYNC(node, "");
    node->world.now = node->wake_at;
    CHECK_SYNC(node, "register web-0-www; register web-0-www-sidecar-proxy; "
                     "mark web-0-www passing; " DEREGISTER);
    CHECK_INT(node->problems.count, 0);
}

TEST(a_500_is_tried_again_and_a_refused_rewrite_does_not_stop_health)
{
    AUTO_NODE struct node *node = node_with_web();
    node->refuse = "register web-0-web-sidecar";
    node->refuse_status = 500;
    const char *upstream = "'~/connect-service-upstreams': 'db:1'";
    node_put_pod(node, (struct test_pod){.annotations = upstream});
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy (refused); "
                     "register web-0-web-sidecar-proxy (refused); "
                     "register web-0-web-sidecar-proxy (refused)");
    node_put_pod(node, (struct test_pod){.annotations = upstream, .unready = true});
    CHECK_SYNC(node, "mark web-0-web critical");

    node_put_pod(node, (struct test_pod){.unready = true});
    CHECK_SYNC(node, "");
    CHECK_INT(node->problems.count, 0);
}

TEST(a_refusal_ends_when_its_write_is_no_longer_wanted)
{
    AUTO_NODE struct node *node = node_with_web();
    node->refuse = "deregister";
    node->refuse_status = 403;
    node_put_service(node, "shop", "web", false);
    CHECK_SYNC(node, "deregister web-0-web-sidecar-proxy? (refused)");
    CHECK_PROBLEM(node, "refused to deregister");
    node_put_service(node, "shop", "web", true);
    CHECK_SYNC(node, "");
    CHECK_INT(node->problems.count, 0);

    node->refuse = "register";
    const char *upstream = "'~/connect-service-upstreams': 'db:1'";
    node_put_pod(node, (struct test_pod){.annotations = upstream});
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy (refused)");
    CHECK_PROBLEM(node, "refused to register");
    node_put_pod(node, (struct test_pod){.annotations = upstream, .deleting = true});
    CHECK_SYNC(node, "mark web-0-web critical");
    CHECK_INT(node->problems.count, 0);
}

TEST(a_bad_annotation_keeps_the_last_good_registration_through_anything)
{
    AUTO_NODE struct node *node = node_with_web();
    AUTO_JSON json_object *before = js_copy(node->services);
    node_put_pod(node, (struct test_pod){.annotations = BAD_UPSTREAM, .unready = true});
    CHECK_SYNC(node, "mark web-0-web critical");
    CHECK_PROBLEM(node, "\"db\"");

    node_restart(node);
    CHECK_SYNC(node, "");
    node_empty_consul(node);
    CHECK_SYNC(node, REGISTER "; mark web-0-web critical");
    CHECK_INT(json_object_object_length(node->checks), 3);

    node_put_pod(node, (struct test_pod){0});
    node_list(node);
    CHECK_SYNC(node, "mark web-0-web passing");
    CHECK(js_equal(js_get(js_field(before, "web-0-web-sidecar-proxy"), "Proxy"),
                   js_get(js_field(node->services, "web-0-web-sidecar-proxy"), "Proxy")));
}

TEST(unknown_is_not_absent)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_service(node, "shop", "web", false);
    node->unknown = "web";
    CHECK_SYNC(node, "");
    node_put_pod(node, (struct test_pod){.unready = true});
    CHECK_SYNC(node, "mark web-0-web critical");

    node_delete_pod(node, "shop/web-0");
    node->unknown = "web-0";
    CHECK_SYNC(node, "");
    node->unknown = NULL;
    CHECK_SYNC(node, DEREGISTER);
}

TEST(narrowed_settings_stop_only_new_registrations)
{
    for (int mesh_off = 0; mesh_off < 2; mesh_off++) {
        AUTO_NODE struct node *node = node_with_web();
        node->options.mesh = !mesh_off;
        strlist_add(&node->options.deny_namespaces, mesh_off ? "other" : "shop");
        node_put_pod(node, (struct test_pod){.name = "web-1", .annotations = BAD_UPSTREAM});
        node_put_pod(node, (struct test_pod){.name = "web-2"});
        node_put_pod(node, (struct test_pod){.unready = true});
        node_restart(node);
        CHECK_SYNC(node, "mark web-0-web critical");
        CHECK_INT(node->problems.count, 0);

        node_empty_consul(node);
        CHECK_SYNC(node, REGISTER "; mark web-0-web critical");
        node_delete_pod(node, "shop/web-0");
        CHECK_SYNC(node, DEREGISTER);
    }
}

TEST(without_its_profiles_a_node_adds_and_removes_but_rewrites_nothing)
{
    AUTO_NODE struct node *node = node_with_web();
    node->world.no_rewrites = true;
    node->options.check_ttl = "20000h";
    strlist_add(&node->options.extra_tags, "wrong");
    node_put_pod(node, (struct test_pod){.unready = true});
    node_put_pod(node, (struct test_pod){.name = "job", .plain = true, .born = 1});
    CHECK_SYNC(node, "mark web-0-web critical; register shop_job_web; mark shop_job_web passing");
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, DEREGISTER);
}

TEST(a_short_ttl_is_refreshed_at_a_third_and_a_new_one_is_noticed)
{
    AUTO_NODE struct node *node = node_with_web();
    node->options.check_ttl = "30s";
    node_restart(node);
    CHECK_SYNC(node, "register web-0-web; mark web-0-web passing");
    CHECK_INT(node->wake_at - node->world.now, SECONDS(10));
    node->world.now = node->wake_at - 1;
    CHECK_SYNC(node, "");
    node->world.now++;
    CHECK_SYNC(node, "mark web-0-web passing");

    node_restart(node);
    CHECK_SYNC(node, "mark web-0-web passing");
    node->options.check_ttl = DEFAULT_CHECK_TTL;
    CHECK_SYNC(node, "register web-0-web; mark web-0-web passing");
}

TEST(a_new_token_reaches_held_instances_and_those_about_to_go)
{
    AUTO_NODE struct node *node = node_with_web();
    node_put_pod(node, (struct test_pod){.annotations = BAD_UPSTREAM});
    node->world.token_hash = "one";
    CHECK_SYNC(node, REGISTER "; mark web-0-web passing");
    CHECK_STR(js_string(js_field(node->services, "web-0-web"), "Meta.synced-with"), "one");

    node->world.token_hash = "two";
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy?; deregister web-0-web-sidecar-proxy?; "
                     "register web-0-web?; deregister web-0-web?");
}

TEST(what_central_configuration_merges_in_is_no_drift)
{
    AUTO_NODE struct node *node = node_with_web();
    json_object *proxy = js_object(js_field(node->services, "web-0-web-sidecar-proxy"), "Proxy");
    js_set_string(proxy, "Mode", "transparent");
    js_set_string(js_ensure_object(proxy, "Config"), "protocol", "http");
    node_list(node);
    CHECK_SYNC(node, "");

    js_set_int(js_field(node->services, "web-0-web-sidecar-proxy"), "Port", 1);
    node_list(node);
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy");
}

TEST(a_name_that_has_drifted_is_put_right)
{
    AUTO_NODE struct node *node = node_with_web();
    js_set_string(js_field(node->services, "web-0-web"), "Service", "other");
    node_list(node);
    CHECK_SYNC(node, "register web-0-web; mark web-0-web passing");
}

TEST(a_list_does_not_overrule_a_write_that_crossed_it)
{
    AUTO_NODE struct node *node = node_with_web();
    instance_table_expect_list(node->table);
    AUTO_FREE char *services = xstrdup(js_dump(node->services));
    AUTO_FREE char *checks = xstrdup(js_dump(node->checks));
    node_delete_pod(node, "shop/web-0");
    node_put_pod(node, (struct test_pod){.name = "job", .plain = true});
    CHECK_SYNC(node, "register shop_job_web; mark shop_job_web passing; " DEREGISTER);

    CHECK_INT(instance_table_take_list(node->table, services, checks, false), INSTANCE_TABLE_SAME);
    CHECK_SYNC(node, "");
}

TEST(a_malformed_list_is_not_an_empty_one)
{
    AUTO_NODE struct node *node = node_with_web();
    const char *bad[] = {"", "[]", "null", "{\"a\": {\"ID\": \"a\"}", "{\"a\": 1}", "{\"a\": {}}"};
    instance_table_expect_list(node->table);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK_INT(instance_table_take_list(node->table, bad[i], "{}", false),
                  INSTANCE_TABLE_MALFORMED);
    }
    CHECK_SYNC(node, "");
}

TEST(a_missing_consul_namespace_is_made_and_an_instance_never_moves)
{
    AUTO_NODE struct node *node = node_create();
    node->options.namespaces = node->options.namespace_mirroring = true;
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    CHECK_SYNC(node, "create namespace shop; " REGISTER "; mark web-0-web passing");

    node->options.mirroring_prefix = "k8s-";
    node_restart(node);
    CHECK_SYNC(node, "");
}

TEST(a_list_that_reads_as_before_still_shows_a_write_undone)
{
    AUTO_NODE struct node *node = node_with_web();
    node_list(node);
    AUTO_JSON json_object *before = js_copy(node->checks);
    node_put_pod(node, (struct test_pod){.unready = true});
    CHECK_SYNC(node, "mark web-0-web critical");

    json_object_put(node->checks);
    node->checks = STEAL(before);
    node_list(node);
    CHECK_SYNC(node, "mark web-0-web critical");

    node_list(node);
    js_unset(node->checks, "service:web-0-web-sidecar-proxy:2");
    node_list(node);
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy");
}

TEST(an_unknown_service_may_have_overruled_readiness)
{
    AUTO_NODE struct node *node = node_with_web();
    node_load(node, "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'web'},"
                    " 'spec': {'selector': {'app': 'x'}, 'publishNotReadyAddresses': true}}");
    node_put_pod(node, (struct test_pod){.unready = true});
    CHECK_SYNC(node, "");

    node_put_service(node, "shop", "web", false);
    node->unknown = "web";
    node_restart(node);
    CHECK_SYNC(node, "");
    node_empty_consul(node);
    CHECK_SYNC(node, REGISTER "; mark web-0-web passing");
    node_put_pod(node, (struct test_pod){.unready = true, .deleting = true});
    CHECK_SYNC(node, "mark web-0-web critical");
}

TEST(an_unreadable_namespace_holds_only_what_its_label_decides)
{
    AUTO_NODE struct node *node = node_create();
    node->options.transparent_proxy = TPROXY_ON;
    node_load(node, "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'web',"
                    " 'annotations': {'~/service-sync': 'true'}},"
                    " 'spec': {'selector': {'app': 'x'}, 'clusterIP': '10.96.0.1'}}");
    node_put_pod(node, (struct test_pod){0});
    CHECK_SYNC(node, REGISTER "; mark web-0-web passing");

    node->options.transparent_proxy = TPROXY_OFF; /* As if only the label had turned it on. */
    node->world.namespace_unreadable = true;
    node_restart(node);
    node_put_pod(node, (struct test_pod){.unready = true});
    node_put_pod(node, (struct test_pod){.name = "job", .plain = true, .born = 1});
    CHECK_SYNC(node, "mark web-0-web critical; register shop_job_web; mark shop_job_web passing");
    CHECK_PROBLEM(node, "Namespace is too large");

    node_put_pod(node, (struct test_pod){.annotations = "'~/transparent-proxy': 'true'"});
    CHECK_SYNC(node, "mark web-0-web passing");
    CHECK_INT(node->problems.count, 0);
}

TEST(a_gone_pod_that_cannot_be_removed_gets_no_traffic)
{
    AUTO_NODE struct node *node = node_with_web();
    node->refuse = "deregister";
    node->refuse_status = 403;
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, "deregister web-0-web-sidecar-proxy? (refused); mark web-0-web critical?");

    node->refuse = NULL;
    node->world.now = node->wake_at;
    CHECK_SYNC(node, DEREGISTER);
}

TEST(a_check_is_refreshed_by_the_ttl_that_it_carries_whatever_is_paused)
{
    enum {
        YIELDING,
        DRY_RUN,
        NO_PROFILES,
        NO_PODS,
        N_PAUSES
    };
    for (int pause = 0; pause < N_PAUSES; pause++) {
        AUTO_NODE struct node *node = node_with_web();
        node->options.check_ttl = "30s";
        CHECK_SYNC(node, "register web-0-web; mark web-0-web passing");

        node->options.check_ttl = DEFAULT_CHECK_TTL;
        node->world.yielding = pause == YIELDING;
        node->world.no_rewrites = pause == NO_PROFILES;
        node->refresh_only = pause == DRY_RUN || pause == NO_PODS;
        if (pause == NO_PODS) {
            node_delete_pod(node, "shop/web-0");
            node->unknown = "web-0";
        }
        node_restart(node);
        for (int round = 0; round < 2; round++) {
            CHECK_SYNC(node, "mark web-0-web passing");
            CHECK_INT(node->wake_at - node->world.now, SECONDS(10));
            node->world.now = node->wake_at;
        }

        node_put_pod(node, (struct test_pod){.unready = true});
        CHECK_SYNC(node, "mark web-0-web critical");
    }
}

TEST(a_refused_hand_over_to_a_new_token_is_tried_again_before_the_removal)
{
    AUTO_NODE struct node *node = node_with_web();
    node->world.token_hash = "new";
    node->refuse = "register";
    node->refuse_status = 403;
    node_delete_pod(node, "shop/web-0");
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy? (refused); mark web-0-web critical?");
    for (int round = 0; round < 10; round++) {
        node->world.now = node->wake_at;
        CHECK_SYNC(node, "register web-0-web-sidecar-proxy? (refused)");
    }
    node->refuse = NULL;
    node->world.now = node->wake_at;
    CHECK_SYNC(node, "register web-0-web-sidecar-proxy?; deregister web-0-web-sidecar-proxy?; "
                     "register web-0-web?; deregister web-0-web?");
}

TEST(what_consul_will_never_take_again_is_removed_all_the_same)
{
    AUTO_NODE struct node *node = node_with_web();
    node->world.token_hash = "new";
    node->refuse = "register";
    node->refuse_status = 400;
    node_delete_pod(node, "shop/web-0");
    for (int round = 0; round < 8 && json_object_object_length(node->services); round++) {
        AUTO_FREE char *writes UNUSED = node_sync(node);
        node->world.now += SECONDS(10);
    }
    CHECK_INT(json_object_object_length(node->services), 0);
}

TEST(a_token_is_locked_out_only_if_no_later_write_is_accepted)
{
    for (int read_only = 0; read_only < 2; read_only++) {
        AUTO_NODE struct node *node = node_with_web();
        node_put_service(node, "b", "db", true);
        node_put_pod(node, (struct test_pod){.ns = "b", .plain = true});
        CHECK_SYNC(node, "register b_web-0_db; mark b_web-0_db passing");
        CHECK(!instance_table_test_access(node->table).probe_pod);

        node->refuse = read_only ? "mark" : "mark web-0";
        node->refuse_status = 403;
        node_put_pod(node, (struct test_pod){.unready = true});
        CHECK_SYNC(node, "mark web-0-web critical (refused)");
        CHECK_STR(instance_table_test_access(node->table).probe_pod, "b/web-0");
        node->world.now++;
        CHECK_SYNC(node,
                   read_only ? "mark b_web-0_db passing (refused)" : "mark b_web-0_db passing");
        struct token_access access = instance_table_test_access(node->table);
        CHECK(!access.probe_pod);
        CHECK_INT(access.lockout != NULL, read_only);
    }
}

TEST(an_output_that_consul_cuts_or_discards_is_not_written_again)
{
    const char *outputs[] = {"", "Kube ... (captured 4 of 32 bytes)"};
    for (size_t i = 0; i < ARRAY_SIZE(outputs); i++) {
        AUTO_NODE struct node *node = node_with_web();
        js_set_string(js_field(node->checks, "shop/web-0-web/kubernetes-health-check"), "Output",
                      outputs[i]);
        node_list(node);
        CHECK_SYNC(node, "");
        node_restart(node);
        CHECK_SYNC(node, "");
    }
}

TEST(planning_changes_nothing_until_the_plan_is_applied)
{
    AUTO_NODE struct node *node = node_create();
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    AUTO_PLAN struct sync_plan plan = planner_run(&node->world, "shop/web-0");
    CHECK_INT(dict_count(instance_table_all(node->table)), 0);
    sync_plan_apply(&plan, node->table);
    CHECK_INT(instance_table_get(node->table, "web-0-web-sidecar-proxy")->state, INSTANCE_CLAIMED);
}

#define TCP_CHECK "shop/shop_web-0_web/tcp-check"
#define REGISTER_PLAIN "register shop_web-0_web; mark shop_web-0_web "

TEST(the_tcp_check_starts_in_the_pods_state_and_never_delays_it)
{
    AUTO_NODE struct node *node = node_create();
    node->options.plain_check = PLAIN_CHECK_TCP;
    node->options.plain_check_interval = SECONDS(5);
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){.plain = true, .unready = true});
    CHECK_SYNC(node, REGISTER_PLAIN "critical");
    CHECK_STR(js_string(js_field(node->checks, TCP_CHECK), "Status"), "critical");
    for (int round = 0; round < 2; round++) {
        node_put_pod(node, (struct test_pod){.plain = true});
        CHECK_SYNC(node, "remove check " TCP_CHECK "; " REGISTER_PLAIN "passing");
        CHECK_STR(js_string(js_field(node->checks, TCP_CHECK), "Status"), "passing");
        node_put_pod(node, (struct test_pod){.plain = true, .unready = true});
        CHECK_SYNC(node, "mark shop_web-0_web critical");
    }

    node_restart(node);
    CHECK_SYNC(node, "");
    node->options.plain_check_interval = SECONDS(2);
    CHECK_SYNC(node, REGISTER_PLAIN "critical");
    node->options.plain_check = PLAIN_CHECK_OFF;
    CHECK_SYNC(node, "remove check " TCP_CHECK);
}

TEST(one_instance_behind_several_services_passes_unready_only_if_all_say_so)
{
    AUTO_NODE struct node *node = node_create();
    node->options.transparent_proxy = TPROXY_ON;
    node_load(node, "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'headless'},"
                    " 'spec': {'selector': {'app': 'x'}, 'publishNotReadyAddresses': true}}");
    node_put_pod(node,
                 (struct test_pod){.unready = true, .annotations = "'~/connect-service': 'web'"});
    CHECK_SYNC(node, REGISTER "; mark web-0-web passing");

    node_load(node, "{'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'http'},"
                    " 'spec': {'selector': {'app': 'x'}, 'clusterIP': '10.96.0.9'}}");
    CHECK_SYNC(node, "mark web-0-web critical; " REGISTER "; mark web-0-web critical");
    json_object *proxy = js_field(node->services, "web-0-web-sidecar-proxy");
    CHECK_STR(js_string(proxy, "Proxy.Mode"), "transparent");
    CHECK_STR(js_string(proxy, "TaggedAddresses.virtual.Address"), "10.96.0.9");
}
