#include <string.h>

#include "tests/unit/consul/routes/rig.h"

#define TO(name) "'backendRefs':[{'name':'" name "'}]"
#define PATH(type, value) "'matches':[{'path':{'type':'" type "','value':'" value "'}}]"
#define HTTP                                                                                       \
    "{'name':'http','port':80,'protocol':'HTTP','allowedRoutes':{'namespaces':{'from':'All'}}}"
#define VM "{'ServiceMeta':{}}"

TEST(prefixes_are_sorted_before_they_are_split)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/z", WEB,
               "{" PATH("RegularExpression", "/r.*") "," TO("a") "},"
                                                                 "{" PATH("PathPrefix",
                                                                          "/v2") "," TO("a") "}");
    site_route(
        site, "shop/y", WEB,
        "{" PATH("PathPrefix", "/v2/") "," TO("b") "},"
                                                   "{" PATH("Exact", "/v2/x") "," TO("b") "}");
    site_compile(site);
    CHECK_STR(site_routes(site, "web"),
              "=/v2/x b, =/v2 a, /v2/ a, =/v2 b, /v2/ b, ~/r.* a, / " SINK);

    site->inputs.unmatched_to_parent = true;
    site_route(site, "shop/z", WEB, "");
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "=/v2/x b, =/v2 b, /v2/ b, / " SINK);
    site_route(site, "shop/z", "", "");
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "=/v2/x b, =/v2 b, /v2/ b");
}

/* The CRDs stop most of these, but "meshlet plan" and older CRDs do not. */
TEST(what_consul_or_envoy_would_refuse_never_reaches_them)
{
    static const struct {
        const char *rule, *cause;
        bool sunk;
    } cases[] = {
        {PATH("Exact", "x"), "must start with /", false},
        {PATH("PathPrefix", "/a\\n"), "control character", false},
        {PATH("Glob", "/"), "\"Glob\"", false},
        {PATH("RegularExpression", ""), "empty", false},
        {"'matches':[{'method':'get'}]", "\"get\"", false},
        {"'matches':[{'headers':[{'name':'a b','value':'c'}]}]", "\"a b\"", false},
        {"'matches':[{'queryParams':[{'name':'a','value':''}]}]", "needs a value", false},
        {"'backendRefs':[{'name':'a','weight':-1}]", "\"-1\"", true},
        {"'backendRefs':[{'name':'a','weight':1.5}]", "\"1.5\"", true},
        {"'timeouts':{'request':'soon'}", "\"soon\"", true},
        {"'retry':{'attempts':2}", "retry", true},
        {"'filters':[{'type':'RequestRedirect'}]", "RequestRedirect", true},
        {"'filters':[{'type':'URLRewrite','urlRewrite':{'hostname':'a'}}]", "hostname", true},
        {"'filters':[{'type':'URLRewrite','urlRewrite':{'path':{'type':'ReplaceFullPath'}}}]",
         "only ReplacePrefixMatch", true},
        {"'filters':[{'type':'RequestHeaderModifier','requestHeaderModifier':{'remove':['Host']}}]",
         "\"Host\"", true},
    };
    AUTO_SITE struct site *site = site_create();
    site->inputs.unmatched_to_parent = true;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *rules =
            xasprintf("{" PATH("Exact", "/ok") "," TO("a") "},{%s}", cases[i].rule);
        site_route(site, "shop/r", WEB, rules);
        site_compile(site);
        CHECK_HAS(site_attachment(site, "shop/r")->rules.message, "Dropped Rule 2: ");
        CHECK_HAS(site_attachment(site, "shop/r")->rules.message, cases[i].cause);
        CHECK_STR(site_routes(site, "web"), cases[i].sunk ? "=/ok a, / " SINK : "=/ok a");

        site_route(site, "shop/r", WEB, strstr(rules, "]},{") + 3);
        site_compile(site);
        CHECK_INT(site_attachment(site, "shop/r")->accepted.reason, REASON_UNSUPPORTED_VALUE);
        CHECK_INT(dict_count(&site->plan->entries), 0);
    }
}

TEST(fields_of_the_wrong_type_do_no_harm)
{
    AUTO_SITE struct site *site = site_create();
    site_gateway(site, "shop/edge", "null,7,{'name':[],'port':'x','protocol':'HTTP'}," HTTP);
    site_route(site, "shop/r", "null,3,{'name':4}," EDGE "," EDGE,
               "null,{'matches':[null,{'path':3,'headers':{}}],'backendRefs':[null],'filters':3}");
    site_compile(site);
    CHECK_INT(((struct route_verdict *) dict_get(&site->plan->routes, "shop/r"))->count, 1);
    CHECK_INT(site_attachment(site, "shop/r")->resolved.reason, REASON_BACKEND_NOT_FOUND);
    CHECK_STR(site_write_all(site), "DDRG");
}

TEST(header_modifiers_follow_the_version_of_consul)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/r", WEB,
               "{'matches':[{'headers':[{'name':'A','value':'1'},{'name':'a','value':'2'}]}]," TO(
                   "a") ",'filters':[{'type':'RequestHeaderModifier','requestHeaderModifier':"
                        "{'set':[{'name':'Hash','value':'5%'}],'remove':['x']}},"
                        "{'type':'ResponseHeaderModifier','responseHeaderModifier':"
                        "{'add':[{'name':'y','value':'z'}]}}]}");
    site_compile(site);
    AUTO_JSON json_object *router = site_entry(site, "service-router/web");
    CHECK_JSON(
        js_at(js_array(router, "Routes"), 0),
        "{'Match':{'HTTP':{'PathPrefix':'/','Header':[{'Name':'A','Exact':'1'}]}},"
        "'Destination':{'Service':'a','RequestHeaders':{'Set':{'Hash':'5%%'},'Remove':['x']},"
        "'ResponseHeaders':{'Add':{'y':'z'}}}}");

    site->inputs.version = (struct consul_version){1, 10, 3};
    site_compile(site);
    CHECK_HAS(site_attachment(site, "shop/r")->accepted.message, "1.11");
    site->inputs.version = (struct consul_version){1, 8, 3};
    site_compile(site);
    CHECK_INT(site_attachment(site, "shop/r")->accepted.reason, REASON_UNSUPPORTED_VERSION);
}

TEST(weights_are_printed_with_two_decimals)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/r", WEB, "{'backendRefs':[{'name':'a','weight':999},{'name':'b'}]}");
    site_compile(site);
    const struct config_entry *splitter = site_splitter(site, "shop/r");
    CHECK_HAS(splitter->name, "meshlet-web-split-");
    CHECK_HAS(splitter->body, "{\"Weight\":99.90,\"Service\":\"a\"},{\"Weight\":0.10,");
}

TEST(an_unchanged_entry_is_not_built_again)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/one", WEB, "{" TO("a") "}");
    site_route(site, "shop/two", "{'group':'','kind':'Service','name':'a'}", "{" TO("a") "}");
    site_compile(site);
    site_write_all(site);
    const void *kept = dict_get(&site->plan->entries, "service-router/a");

    site_route(site, "shop/one", WEB, "{" TO("a") ",'timeouts':{'request':'1s'}}");
    site_compile(site);
    CHECK(dict_get(&site->plan->entries, "service-router/a") == kept);
    CHECK_STR(site_write_all(site), "R");
}

TEST(listeners_that_cannot_be_told_apart_both_lose)
{
    AUTO_SITE struct site *site = site_create();
    site_gateway(site, "shop/edge", HTTP ",{'name':'twin','port':80,'protocol':'HTTP'}");
    site_route(site, "shop/r", EDGE, "{" TO("a") "}");
    site_compile(site);
    const struct plan_parent *gateway = dict_get(&site->plan->gateways, "shop/edge");
    CHECK(gateway->listeners[0].conflicted && gateway->listeners[1].conflicted);
    CHECK_INT(gateway->accepted.reason, REASON_LISTENERS_NOT_VALID);
    CHECK_INT(site_attachment(site, "shop/r")->accepted.reason, REASON_NOT_ALLOWED_BY_LISTENERS);
    CHECK_INT(dict_count(&site->plan->entries), 0);
}

TEST(a_parent_waits_for_the_catalog_and_then_stops_asking)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/r", WEB, "{" TO("a") "}");
    site_catalog(site, "web", NULL);
    site_compile(site);
    CHECK(site_attachment(site, "shop/r")->waiting);
    CHECK_STR(site_write_all(site), "");

    site_catalog(site, "a", "{'ServiceMeta':{'external-k8s-ns':'shop'}}");
    site_compile(site);
    CHECK_STR(site_write_all(site), "DDDR");
    site_catalog(site, "a", VM);
    site_compile(site);
    CHECK(!site_attachment(site, "shop/r")->waiting);
    CHECK_STR(site_routes(site, "web"), "/ a");

    /* That shop uses the name gives another namespace no right to it. */
    site_load(site, "Service", "mall/a", " ");
    site_gateway(site, "shop/edge", HTTP);
    site_catalog(site, "edge", NULL);
    site_route(site, "mall/r", EDGE, "{" TO("a") "}");
    site_compile(site);
    CHECK_HAS(site_attachment(site, "mall/r")->resolved.message, NAMES_ANNOTATION);
}

TEST(a_guess_about_a_rival_is_never_written)
{
    AUTO_SITE struct site *site = site_create();
    site_load(site, "Service", "mall/web", " ");
    site_route(site, "mall/r", WEB, "{}");
    site_route(site, "shop/r", WEB, "{" TO("a") "}");
    site_compile(site);
    site_write_all(site);

    /* As after a restart: only the entries tell which names are in use. */
    site_guard_names(site);
    site_compile(site);
    CHECK(site_attachment(site, "mall/r")->waiting);
    CHECK_STR(site_routes(site, "web"), "/ a");
    CHECK_STR(site_write_all(site), "");
}

TEST(services_of_one_namespace_may_share_a_name)
{
    AUTO_SITE struct site *site = site_create();
    site_load(site, "Service", "shop/b", "'metadata':{'annotations':{'%s':'WEB'}}",
              CONSUL_KEY("service-name"));
    site_route(site, "shop/one", WEB, "{" PATH("Exact", "/1") "," TO("a") "}");
    site_route(site, "shop/two",
               "{'group':'','kind':'Service','name':'b','port':1,'sectionName':'x'}",
               "{" TO("a") "}");
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "=/1 a, / a");

    site_load(site, "Service", "shop/b", "'metadata':{'annotations':{'%s':'../web'}}",
              CONSUL_KEY("service-name"));
    site_compile(site);
    CHECK_HAS(site_attachment(site, "shop/two")->accepted.message, "\"../web\"");
}

TEST(a_rejected_route_takes_no_name_from_another_namespace)
{
    static const char *const parents[] = {
        "{'group':'','kind':'Service','name':'consul'}", /* Reserved. */
        "{'group':'','kind':'Service','name':'db'}",     /* tcp. */
        "{'group':'','kind':'Service','name':'cart'}",   /* Lost to mall's. */
        "{'name':'consul'}",
    };
    AUTO_SITE struct site *site = site_create();
    site_load(site, "Service", "mall/a", " ");
    site_load(site, "Service", "mall/cart", " ");
    site_load(site, "Service", "shop/cart", " ");
    site_load(site, "Service", "shop/consul", " ");
    site_load(site, "Service", "shop/db", " ");
    site_gateway(site, "shop/consul", HTTP);
    site_put(site, ENTRY_DEFAULTS, "{'Name':'db','Protocol':'tcp'}");
    site_route(site, "mall/r", "{'group':'','kind':'Service','name':'cart'}", "{" TO("a") "}");
    for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
        site_route(site, "shop/r", parents[i], "{" TO("a") "}");
        site_compile(site);
        CHECK(site_attachment(site, "shop/r")->accepted.reason != REASON_NONE);
        CHECK_STR(site_routes(site, "cart"), "/ a");
    }
    site_route(site, "shop/r", WEB, "{" TO("a") "}");
    site_compile(site);
    CHECK_STR(site_routes(site, "cart"), "/ " SINK);

    /* Nor does it for the moment until the catalog has refused its parent. */
    site_catalog(site, "a", NULL);
    site_catalog(site, "cart", NULL);
    site_compile(site);
    CHECK_STR(site_write_all(site), "");
    site_catalog(site, "web", VM);
    site_compile(site);
    CHECK_STR(site_routes(site, "cart"), "/ a");
    CHECK_STR(site_write_all(site), "DDDR");
}

TEST(the_global_protocol_may_be_in_any_case)
{
    AUTO_SITE struct site *site = site_create();
    site_put(site, ENTRY_PROXY_DEFAULTS, "{'Name':'global','Config':{'protocol':'HTTP'}}");
    site_route(site, "shop/r", WEB, "{" TO("a") "}");
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "/ a");
    CHECK_STR(site_write_all(site), "DR");
}

TEST(a_splitter_has_its_sink_even_if_no_hostname_leads_to_it)
{
    AUTO_SITE struct site *site = site_create();
    site_gateway(site, "shop/edge",
                 HTTP ",{'name':'own','port':80,'protocol':'HTTP','hostname':'a.io'}");
    site_load(site, "HTTPRoute", "shop/r",
              "'spec':{'parentRefs':[{'name':'edge','sectionName':'http'}],'hostnames':['a.io'],"
              "'rules':[{'backendRefs':[{'name':'a'},{'name':'gone'}]}]}");
    site_compile(site);
    CHECK_INT(site_attachment(site, "shop/r")->hosts.count, 0);
    CHECK(dict_has(&site->plan->entries, "service-defaults/" SINK));
}

TEST(a_manifest_that_is_not_applied_yet_is_the_youngest)
{
    AUTO_SITE struct site *site = site_create();
    AUTO_JSON json_object *draft = test_json(
        "{'apiVersion':'" GATEWAY_GROUP "/v1','kind':'HTTPRoute','metadata':{'namespace':'shop',"
        "'name':'draft'},'spec':{'parentRefs':[" WEB
        "],'rules':[{'backendRefs':[{'name':'b'}]}]}}");
    route_manifests_load(&site->manifests, draft);
    site_route(site, "shop/live", WEB, "{" TO("a") "}");
    site_compile(site);
    CHECK_STR(site_routes(site, "web"), "/ a, / b");
}
