/* From backends to the pods that they select. */
#include <stdlib.h>

#include "consul/routes/census.h"
#include "tests/unit/consul/routes/rig.h"

#define TO(name) "{'backendRefs':[{'name':'" name "','port':80}]}"
#define SPLIT "{'backendRefs':[{'name':'a','weight':9},{'name':'b'}]}"
#define IDLE_B "{'backendRefs':[{'name':'a'},{'name':'b','weight':0}]}"
#define HTTP "{'name':'http','port':80,'protocol':'HTTP'}"
#define AS(name) ",'" CONSUL_KEY("connect-service") "':'" name "'"
#define IN_SHOP "Service.Meta[\"k8s-namespace\"] == \"shop\" and "
#define NAMED(list) IN_SHOP "Service.Meta[\"pod-name\"] matches \"^(" list ")$\""

/* 'annotations' starts with a comma. */
static void
load_pod(struct site *site, const char *name, const char *owner, const char *labels,
         const char *annotations, bool ready)
{
    AUTO_FREE char *key = xasprintf("shop/%s", name);
    site_load(site, "Pod", key,
              "'metadata':{'labels':{'%s':'consul-k8s-endpoints-controller',%s},"
              "'annotations':{'%s':'injected','%s':'8080'%s},"
              "'ownerReferences':[{'kind':'ReplicaSet','name':'%s','controller':%s}]},"
              "'status':{'conditions':[{'type':'Ready','status':'%s'}]}",
              CONSUL_KEY("connect-inject-managed-by"), labels, CONSUL_KEY("connect-inject-status"),
              CONSUL_KEY("connect-service-port"), annotations, str_or(owner, ""),
              owner ? "true" : "false", ready ? "True" : "False");
}

static void
load_service(struct site *site, const char *name, const char *selector)
{
    AUTO_FREE char *key = xasprintf("shop/%s", name);
    site_load(site, "Service", key,
              "'spec':{'clusterIP':'10.0.0.1','selector':{%s},'ports':[{'name':'http','port':80,'"
              "targetPort':8080},"
              "{'name':'metrics','port':9090}]}",
              selector);
}

static const char *
filter_of(struct site *site, const char *service, const char *subset)
{
    AUTO_FREE char *key = entry_key(ENTRY_RESOLVER, service);
    const struct config_entry *resolver = dict_get(&site->plan->entries, key);
    return resolver ? strmap_get(&resolver->subsets, subset) : NULL;
}

static const struct finding *
warning_of(const struct site *site, const char *route)
{
    static const struct finding none;
    const struct warnings *warnings = &site_attachment(site, route)->warnings;
    return warnings->count ? warnings->items : &none;
}

static struct site *
create_versions(void)
{
    struct site *site = site_create();
    load_service(site, "a", "'v':'1'");
    load_service(site, "b", "'v':'2'");
    load_pod(site, "web-1-aaaaa", "web-1", "'v':'1'", AS("web"), true);
    load_pod(site, "web-1-bbbbb", "web-1", "'v':'1'", AS("web"), true);
    load_pod(site, "web.x", NULL, "'v':'2'", AS("web"), true);
    site_route(site, "shop/r", WEB, SPLIT);
    site_compile(site);
    return site;
}

TEST(a_subset_goes_by_the_shortest_filter_that_is_exact)
{
    AUTO_SITE struct site *site = create_versions();
    CHECK_STR(filter_of(site, "web", "a"), NAMED("web-1-.{5}"));
    CHECK_STR(filter_of(site, "web", "b"), NAMED("web[.]x"));
    CHECK_STR(site_write_all(site), "DDVSR");

    load_pod(site, "web-1-bbbbb", "web-1", "'v':'2'", AS("web"), true);
    site_compile(site);
    CHECK_STR(filter_of(site, "web", "a"), NAMED("web-1-aaaaa"));
    CHECK_STR(site_write_all(site), "V");

    load_pod(site, "cart-h1-ccccc", "cart-h1", "'rollouts-pod-template-hash':'h1'", AS("cart"),
             true);
    load_service(site, "a", "'rollouts-pod-template-hash':'h1'");
    site_compile(site);
    CHECK_STR(filter_of(site, "cart", "a"), NAMED("cart-h1-.{5}"));
}

TEST(a_subset_stays_until_no_entry_names_it)
{
    AUTO_SITE struct site *site = create_versions();
    site_write_all(site);
    const struct config_entry *splitter = site_splitter(site, "shop/r");
    AUTO_FREE char *key = xstrdup(splitter->key);
    site_route(site, "shop/r", WEB, TO("a"));
    site_compile(site);
    CHECK_STR(site_write_all(site), "R");

    entry_cache_set(site->entry_cache, ENTRY_SPLITTER, key, NULL);
    site_compile(site);
    CHECK(!filter_of(site, "web", "b"));
    CHECK_STR(site_write_all(site), "V");
}

TEST(a_name_that_has_only_the_selected_pods_needs_no_subset)
{
    AUTO_SITE struct site *site = site_create();
    load_service(site, "a", "'app':'a'");
    load_service(site, "web", "'app':'a','v':'1'");
    load_pod(site, "a-0", NULL, "'app':'a','v':'1'", "", true);
    load_pod(site, "a-1", NULL, "'app':'a'", "", true);
    load_pod(site, "unselected", NULL, "'app':'job'", AS("a"), true);
    site_route(site, "shop/r", WEB,
               "{'matches':[{'path':{'type':'Exact','value':'/a'}}],"
               "'backendRefs':[{'name':'a'}]}," TO("web"));
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "=/a a, / web");
    CHECK_STR(site_write_all(site), "DDDR");

    /* A Service that registers nothing finds its pods under another's name. */
    load_pod(site, "a-0", NULL, "'app':'a','v':'1'", ",'" CONSUL_KEY("kubernetes-service") "':'a'",
             true);
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "=/a a, / a");
    CHECK_STR(filter_of(site, "a", "web"), NAMED("a-0"));
}

TEST(a_backend_with_several_names_is_split_by_its_ready_pods)
{
    AUTO_SITE struct site *site = site_create();
    load_service(site, "a", "'app':'a'");
    load_pod(site, "p0", NULL, "'app':'a'", AS("old"), true);
    load_pod(site, "p1", NULL, "'app':'a'", AS("old"), true);
    load_pod(site, "p2", NULL, "'app':'a'", AS("new"), true);
    load_pod(site, "p3", NULL, "'app':'a'", AS("next"), false);
    site_route(site, "shop/r", WEB, TO("a"));
    site_compile(site);
    CHECK_HAS(site_splitter(site, "shop/r")->body,
              "[{\"Weight\":33.33,\"Service\":\"new\"},{\"Weight\":66.67,\"Service\":\"old\"}]");
}

TEST(a_port_chooses_among_a_pods_names)
{
    AUTO_SITE struct site *site = site_create();
    load_service(site, "a", "'app':'a'");
    load_service(site, "b", "'app':'a'");
    load_pod(site, "p", NULL, "'app':'a'",
             AS("b,admin") ",'" CONSUL_KEY("connect-service-port") "':'8080,9090'", true);
    site_route(site, "shop/r", WEB, "{'backendRefs':[{'name':'a','port':9090}]}");
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "/ admin");
}

TEST(a_share_waits_for_the_pods_of_a_new_selector)
{
    AUTO_SITE struct site *site = create_versions();
    site_write_all(site);
    load_service(site, "b", "'v':'3'");
    load_service(site, "web", "'v':'2'");
    load_pod(site, "next", NULL, "'v':'3'", AS("web"), false);
    site_compile(site);
    CHECK_STR(site_write_all(site), "");
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_SELECTOR_PENDING);

    load_pod(site, "next", NULL, "'v':'3'", AS("web"), true);
    site_compile(site);
    CHECK_STR(filter_of(site, "web", "b"), NAMED("next"));
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_NONE);
}

TEST(a_backend_without_pods_tells_that_its_name_has_others)
{
    AUTO_SITE struct site *site = site_create();
    load_service(site, "a", "'v':'1'");
    load_service(site, "b", "'v':'2'");
    site_route(site, "shop/r", WEB, TO("a"));
    site_compile(site);
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_NONE);

    load_pod(site, "other", NULL, "'v':'2'", AS("a"), true);
    site_compile(site);
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_SELECTOR_PENDING);
    CHECK_HAS(warning_of(site, "shop/r")->message, "the other pods of the Consul service a");
}

/* Returns what a new leader writes.  The one after it must find nothing to write. */
static const char *
lead_anew(struct site *site, const char *unreadable)
{
    site_restart(site, unreadable);
    site_compile(site);
    AUTO_FREE char *writes = xstrdup(site_write_all(site));
    site_restart(site, NULL);
    site_compile(site);
    CHECK_STR(site_write_all(site), "");
    text_puts(&site->answer, writes);
    return text_cstr(&site->answer);
}

TEST(a_new_leader_holds_a_subset_while_one_of_its_pods_is_ready)
{
    AUTO_SITE struct site *site = create_versions();
    site_write_all(site);
    load_service(site, "web", "'v':'2'");
    load_service(site, "b", "'v':'3'");
    CHECK_STR(lead_anew(site, NULL), "");
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_SELECTOR_PENDING);
    load_pod(site, "next", NULL, "'v':'3'", AS("web"), false);
    CHECK_STR(lead_anew(site, NULL), "");

    load_pod(site, "web.x", NULL, "'v':'2'", AS("web"), false);
    CHECK_STR(lead_anew(site, NULL), "V");
    CHECK_STR(filter_of(site, "web", "b"), NAMED("next"));
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_NONE);
}

/* The route leads to all the pods of 'name', by the Service a.  Then that selects an unready pod.
 */
static struct site *
create_moved(const char *as_name)
{
    struct site *site = site_create();
    load_service(site, "a", "'v':'1'");
    load_service(site, "b", "'v':'1'");
    load_pod(site, "old", NULL, "'v':'1'", as_name, true);
    site_route(site, "shop/r", WEB, TO("a"));
    CHECK_STR(lead_anew(site, NULL), "DDDR");
    load_service(site, "a", "'v':'2'");
    load_pod(site, "new", NULL, "'v':'2'", as_name, false);
    return site;
}

TEST(a_new_leader_holds_a_whole_name_on_the_pods_that_it_had)
{
    static const char *const cases[][2] = {{"cart", AS("cart")}, {"a", AS("a")}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_SITE struct site *site = create_moved(cases[i][1]);
        CHECK_STR(lead_anew(site, NULL), "VR");
        CHECK_STR(filter_of(site, cases[i][0], "a"), NAMED("old"));
        CHECK_INT(warning_of(site, "shop/r")->reason, REASON_SELECTOR_PENDING);

        load_service(site, "b", "'app':'x'");
        load_pod(site, "old", NULL, "'app':'x'", cases[i][1], true);
        load_pod(site, "third", NULL, "'app':'x'", cases[i][1], true);
        CHECK_STR(lead_anew(site, NULL), "");
        load_pod(site, "new", NULL, "'v':'2'", cases[i][1], true);
        CHECK_STR(lead_anew(site, NULL), "V");
        CHECK_STR(filter_of(site, cases[i][0], "a"), NAMED("new"));
    }
}

TEST(each_port_is_held_on_its_own_name)
{
    static const char *const cases[][2] = {
        {AS("cart,admin") ",'" CONSUL_KEY("connect-service-port") "':'8080,9090'", "cart"},
        {AS("a,admin") ",'" CONSUL_KEY("connect-service-port") "':'8080,9090'", "a"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_SITE struct site *site = site_create();
        load_service(site, "a", "'v':'1'");
        load_service(site, "admin", "'v':'1'");
        load_pod(site, "old", NULL, "'v':'1'", cases[i][0], true);
        site_route(site, "shop/r", WEB,
                   "{'matches':[{'path':{'type':'Exact','value':'/x'}}],"
                   "'backendRefs':[{'name':'a','port':9090}]}," TO("a"));
        lead_anew(site, NULL);
        load_service(site, "a", "'v':'2'");
        lead_anew(site, NULL);
        AUTO_FREE char *wanted = xasprintf("/ %s", cases[i][1]);
        CHECK_HAS(site_routes(site, "web"), "/x admin");
        CHECK_HAS(site_routes(site, "web"), wanted);
    }
}

TEST(a_selector_that_moves_to_ready_pods_outside_the_mesh_is_not_held)
{
    AUTO_SITE struct site *site = create_moved(AS("cart"));
    site_load(site, "Pod", "shop/new",
              "'metadata':{'labels':{'v':'2'}},"
              "'status':{'conditions':[{'type':'Ready','status':'True'}]}");
    lead_anew(site, NULL);
    CHECK_INT(site_attachment(site, "shop/r")->resolved.reason, REASON_NOT_IN_MESH);
}

TEST(a_hold_needs_no_resolver_but_pods_that_are_still_registered)
{
    AUTO_SITE struct site *site = create_moved(AS("cart"));
    site_put(site, ENTRY_RESOLVER, "{'Name':'cart'}");
    CHECK_STR(lead_anew(site, NULL), "");
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_SELECTOR_PENDING);
    load_service(site, "b", "'v':'2'");
    CHECK_STR(lead_anew(site, NULL), "");
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_NONE);
}

TEST(a_backend_that_never_had_a_ready_pod_gets_none_of_anothers)
{
    AUTO_SITE struct site *site = site_create();
    load_service(site, "a", "'v':'1'");
    load_service(site, "web", "'v':'2'");
    load_pod(site, "old", NULL, "'v':'1'", AS("web"), true);
    load_pod(site, "new", NULL, "'v':'2'", AS("web"), false);
    site_route(site, "shop/r", WEB, TO("web"));
    lead_anew(site, NULL);
    CHECK_STR(filter_of(site, "web", "web"), NAMED("new"));
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_NONE);
}

TEST(a_backend_without_a_share_is_held_for_when_it_gets_one)
{
    for (int with_pod = 0; with_pod < 2; with_pod++) {
        AUTO_SITE struct site *site = site_create();
        load_service(site, "a", "'v':'1'");
        load_service(site, "b", "'v':'1'");
        load_pod(site, "old", NULL, "'v':'1'", AS("web"), true);
        site_route(site, "shop/r", WEB, IDLE_B);
        lead_anew(site, NULL);
        if (with_pod) {
            load_service(site, "web", "'v':'2'");
            load_pod(site, "new", NULL, "'v':'2'", AS("web"), false);
            lead_anew(site, NULL);
        }
        load_service(site, "b", "'v':'2'");
        lead_anew(site, NULL);
        site_route(site, "shop/r", WEB, SPLIT);
        lead_anew(site, NULL);
        CHECK_STR(filter_of(site, "web", "b"), NAMED("old"));
    }
}

TEST(a_router_that_leads_only_to_own_names_gets_no_mark)
{
    AUTO_SITE struct site *site = site_create();
    load_service(site, "a", "'v':'1'");
    load_service(site, "b", "'v':'2'");
    site_route(site, "shop/r", WEB, IDLE_B);
    lead_anew(site, NULL);
    load_pod(site, "own", NULL, "'v':'1'", "", true);
    load_pod(site, "idle", NULL, "'v':'2'", AS("cart"), true);
    CHECK_STR(lead_anew(site, NULL), "");
}

TEST(a_pod_that_cannot_be_read_neither_empties_nor_widens_a_subset)
{
    AUTO_SITE struct site *site = create_versions();
    site_write_all(site);
    CHECK_STR(lead_anew(site, "shop/web.x"), "");
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_PODS_UNREADABLE);

    /* The pods that are known are still followed. */
    load_pod(site, "web-2-aaaaa", "web-2", "'v':'2'", AS("web"), true);
    CHECK_STR(lead_anew(site, NULL), "V");
    CHECK_STR(filter_of(site, "web", "b"), NAMED("web-2-.{5}|web[.]x"));

    dict_clear(&site->unreadable, NULL);
    CHECK_STR(lead_anew(site, NULL), "V");
    CHECK_STR(filter_of(site, "web", "b"), NAMED("web-2-.{5}"));
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_NONE);
}

TEST(pods_that_are_too_many_to_name_keep_their_share)
{
    AUTO_SITE struct site *site = site_create();
    load_service(site, "a", "'v':'1'");
    load_pod(site, "p", NULL, "'v':'1'", AS("cart"), true);
    site_route(site, "shop/r", WEB, TO("a"));
    lead_anew(site, NULL);
    site_restart(site, "shop/p");
    dict_clear(&site->unreadable, NULL);
    CHECK_STR(lead_anew(site, "shop/"), "");
    CHECK_STR(site_routes(site, "web"), "/ cart");
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_PODS_UNREADABLE);
}

static struct census *
no_census(void *aux UNUSED, const char *ns UNUSED)
{
    return NULL;
}

TEST(nothing_is_written_or_deleted_while_the_pods_are_unknown)
{
    AUTO_SITE struct site *site = create_versions();
    site_write_all(site);
    site->inputs.census = no_census;
    site_compile(site);
    CHECK_STR(site_write_all(site), "");
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        DICT_FOR_EACH (item, entry_cache_entries(site->entry_cache, kind)) {
            CHECK(!route_plan_drops(site->plan, item->value, site->entry_cache));
        }
    }
}

TEST(someone_elses_resolver_stops_a_service_but_not_a_gateway)
{
    AUTO_SITE struct site *site = create_versions();
    site_put(site, ENTRY_RESOLVER, "{'Name':'web'}");
    site_gateway(site, "shop/edge", HTTP);
    site_route(site, "shop/on-edge", EDGE, SPLIT);
    site_compile(site);
    site_write_all(site);
    CHECK(!entry_cache_get(site->entry_cache, "service-router/web"));
    CHECK(!entry_cache_get(site->entry_cache, "service-resolver/web")->ours);
    CHECK(entry_cache_get(site->entry_cache, "ingress-gateway/edge") != NULL);
    CHECK_INT(site_attachment(site, "shop/on-edge")->resolved.reason, REASON_FOREIGN_ENTRY);
}

TEST(matching_pods_is_bounded_and_keeps_its_last_answers)
{
    AUTO_SITE struct site *site = site_create();
    AUTO_TEXT struct text backends = {0};
    for (int i = 0; i < 250; i++) {
        AUTO_FREE char *name = xasprintf("s%d", i);
        load_service(site, name, "'v':'1'");
        text_format(&backends, "%s{'name':'%s'}", i ? "," : "", name);
    }
    site_load(site, "HTTPRoute", "shop/r",
              "'spec':{'parentRefs':[" WEB "],'rules':[{'backendRefs':[%s]}]}", backends.data);
    for (int i = 0; i < 1100; i++) {
        AUTO_FREE char *name = xasprintf("p%d", i);
        load_pod(site, name, NULL, "'v':'1'", AS("many"), true);
        if (i == 0) {
            site_compile(site);
        }
    }
    site_compile(site);
    CHECK_INT(site_attachment(site, "shop/r")->resolved.reason, REASON_OVER_BUDGET);
    CHECK_STR(site_routes(site, "web"), "/ many");
}

TEST(a_parents_port_must_lead_to_the_mesh)
{
    static const struct {
        const char *fields;
        enum reason reason;
    } cases[] = {
        {"'port':80", REASON_NONE},
        {"'sectionName':'http'", REASON_NONE},
        {"'port':9090", REASON_UNSUPPORTED_VALUE},
        {"'sectionName':'metrics'", REASON_UNSUPPORTED_VALUE},
        {"'port':81", REASON_NO_MATCHING_PARENT},
        {"'port':80,'sectionName':'metrics'", REASON_NO_MATCHING_PARENT},
    };
    AUTO_SITE struct site *site = create_versions();
    load_service(site, "web", "'v':'1'");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *parent =
            xasprintf("{'group':'','kind':'Service','name':'web',%s}", cases[i].fields);
        site_route(site, "shop/r", parent, SPLIT);
        site_compile(site);
        CHECK_INT(site_attachment(site, "shop/r")->accepted.reason, cases[i].reason);
        CHECK_INT(dict_count(&site->plan->entries) > 0, !cases[i].reason);
    }
}

TEST(a_parent_without_mesh_pods_needs_its_cluster_ip_told)
{
    AUTO_SITE struct site *site = create_versions();
    load_service(site, "web", "");
    site->inputs.transparent_proxy = true;
    site->inputs.version = (struct consul_version){1, 15, 0};
    site_compile(site);
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_CLUSTER_IP_UNKNOWN);

    site->inputs.version.minor = 16;
    site_compile(site);
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_NONE);
    CHECK(strlist_has(&site_attachment(site, "shop/r")->parent->virtual_ips, "10.0.0.1"));

    load_service(site, "web", "'v':'1'");
    site_compile(site);
    CHECK_INT(site_attachment(site, "shop/r")->parent->virtual_ips.count, 0);

    load_service(site, "web", "'v':'3'");
    load_pod(site, "other", NULL, "'v':'3'", AS("index"), true);
    site_compile(site);
    CHECK_HAS(warning_of(site, "shop/r")->message, "registered as index");
}

TEST(a_protocol_in_use_is_not_changed)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/r", WEB, TO("a"));
    site_compile(site);
    site_write_all(site);
    site_load(site, "Service", "shop/web", "'spec':{'ports':[{'port':80,'appProtocol':'grpc'}]}");
    site_load(site, "Service", "shop/a", "'spec':{'ports':[{'port':80,'appProtocol':'grpc'}]}");
    site_compile(site);
    CHECK_STR(site_write_all(site), "");
    CHECK_INT(warning_of(site, "shop/r")->reason, REASON_PROTOCOL_NOT_APPLIED);
}

TEST(a_rule_that_can_never_match_is_told_so)
{
#define RULE(type, value, more)                                                                    \
    "{'matches':[{'path':{'type':'" type "','value':'" value "'}" more "}]}"
#define REGEX(value) RULE("RegularExpression", value, "")
    static const struct {
        const char *rules, *told;
    } cases[] = {
        {RULE("PathPrefix", "/", "") "," REGEX("/a/[0-9]+"), NULL},
        {RULE("PathPrefix", "/a", "") "," REGEX("^/a/[0-9]+"), "rule 2 can never match: rule 1"},
        {RULE("PathPrefix", "/a", "") "," REGEX("/a/?x"), NULL},
        {RULE("PathPrefix", "/a", "") "," REGEX("/a/x|/b"), NULL},
        {RULE("PathPrefix", "/a", "") "," REGEX("/a.*"), NULL},
        {RULE("PathPrefix", "/a", ",'method':'GET'") "," REGEX("/a/.*"), NULL},
        {REGEX("/a") "," RULE("Exact", "/a", ""), "rule 1 can never match: rule 2"},
        {REGEX("/.*") "," RULE("PathPrefix", "/", ""), "rule 2 can never match: rule 1"},
        {RULE("PathPrefix", "/a/", "") "," RULE("PathPrefix", "/a", ""), "rule 2 can never"},
        {RULE("Exact", "/a", "") "," RULE("Exact", "/a", "},{'method':'GET'"), NULL},
        {RULE(
             "Exact", "/a",
             ",'headers':[{'name':'A','value':'1'},{'name':'b','value':'2'}]") "," RULE("Exact",
                                                                                        "/a",
                                                                                        ",'headers'"
                                                                                        ":[{'name':"
                                                                                        "'b','"
                                                                                        "value':'2'"
                                                                                        "},{'name':"
                                                                                        "'a','"
                                                                                        "value':'1'"
                                                                                        "}]"),
         "rule 2 can never"},
    };
    AUTO_SITE struct site *site = site_create();
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        site_route(site, "shop/r", WEB, cases[i].rules);
        site_compile(site);
        if (cases[i].told) {
            CHECK_HAS(warning_of(site, "shop/r")->message, cases[i].told);
        } else {
            CHECK_STR(warning_of(site, "shop/r")->message, NULL);
        }
    }
}
