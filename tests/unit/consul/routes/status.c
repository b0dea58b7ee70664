#include "k8s/util/scalar.h"
#include "tests/unit/consul/routes/rig.h"

#define THEIRS "{'controllerName':'example.com/other','parentRef':" WEB ",'extra':1}"
#define STALE "{'controllerName':'" GATEWAY_CONTROLLER "','parentRef':{'name':'gone'}}"

static void
load_route(struct site *site, int generation, const char *backend, const char *status)
{
    site_load(site, "HTTPRoute", "shop/r",
              "'metadata':{'generation':%d},'status':%s,"
              "'spec':{'parentRefs':[" WEB "],'rules':[{'backendRefs':[{'name':'%s'}]}]}",
              generation, status, backend);
    site_compile(site);
}

/* NULL if it is pending, or needs no change. */
static json_object *
status_at(struct site *site, enum status_kind kind, const char *key, int seconds)
{
    struct survey survey = {.plan = site->plan, .entry_cache = site->entry_cache};
    struct status_report report = {&survey, kind,
                                   dict_get(status_objects(&site->inputs, kind), key)};
    json_object *status =
        status_is_pending(&report) ? NULL : status_to_json(&report, SECONDS(seconds));
    survey_clear(&survey);
    return status;
}

static json_object *
condition(json_object *holder, const char *type)
{
    return js_find(js_array(holder, "conditions"), "type", type);
}

TEST(a_status_waits_for_consul_and_keeps_what_is_not_ours)
{
    AUTO_SITE struct site *site = site_create();
    load_route(site, 1, "a", "{'parents':[" STALE "," THEIRS "," STALE "]}");
    CHECK(!status_at(site, STATUS_ROUTE, "shop/r", 1));
    site_write_all(site);
    AUTO_JSON json_object *first = status_at(site, STATUS_ROUTE, "shop/r", 1);
    json_object *parents = js_array(first, "parents");
    CHECK_INT(js_length(parents), 2);
    CHECK_JSON(js_get(js_at(parents, 0), "parentRef"), WEB);
    CHECK_JSON(js_at(parents, 1), THEIRS);

    load_route(site, 1, "a", js_dump(first));
    CHECK(!status_at(site, STATUS_ROUTE, "shop/r", 2));

    /* Only the condition that flips gets a new time. */
    load_route(site, 2, "absent", js_dump(first));
    site_write_all(site);
    AUTO_JSON json_object *second = status_at(site, STATUS_ROUTE, "shop/r", 3);
    json_object *ours = js_at(js_array(second, "parents"), 0);
    CHECK_STR(js_string(condition(ours, "Accepted"), "lastTransitionTime"), "1970-01-01T00:00:01Z");
    CHECK_INT(js_int(condition(ours, "Accepted"), "observedGeneration", 0), 2);
    CHECK_JSON(condition(ours, "ResolvedRefs"),
               "{'type':'ResolvedRefs','status':'False','reason':'BackendNotFound',"
               "'message':'Service shop/absent does not exist','observedGeneration':2,"
               "'lastTransitionTime':'1970-01-01T00:00:03Z'}");
}

TEST(a_route_that_was_never_ours_gets_no_status)
{
    AUTO_SITE struct site *site = site_create();
    site_load(site, "Namespace", "shop", " ");
    load_route(site, 1, "a", "{}");
    CHECK(!status_at(site, STATUS_ROUTE, "shop/r", 1));
    load_route(site, 1, "a", "{'parents':[" STALE "]}");
    AUTO_JSON json_object *pruned = status_at(site, STATUS_ROUTE, "shop/r", 1);
    CHECK_JSON(pruned, "{'parents':[]}");
}

static void
load_gateway(struct site *site, const char *of, const char *status)
{
    site_load(site, "Gateway", "shop/edge",
              "'status':%s,'spec':{'gatewayClassName':'%s','listeners':[{'name':'a','port':80,"
              "'protocol':'HTTP'},{'name':'b','port':443,'protocol':'HTTPS'}]}",
              status, of);
    site_compile(site);
    site_write_all(site);
}

TEST(a_gateway_is_called_served_only_while_it_is)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/r", EDGE ",{'name':'edge','sectionName':'a'}", "");
    load_gateway(site, "ours", "{'addresses':[{'value':'x'}],'conditions':[{'type':'Theirs'}]}");
    AUTO_JSON json_object *served = status_at(site, STATUS_GATEWAY, "shop/edge", 1);
    CHECK(js_get(served, "addresses") && condition(served, "Theirs"));
    CHECK_STR(js_string(condition(served, "Accepted"), "status"), "True");
    CHECK_STR(js_string(condition(served, "Accepted"), "reason"), "ListenersNotValid");
    CHECK_INT(js_int(js_at(js_array(served, "listeners"), 0), "attachedRoutes", 0), 1);

    load_gateway(site, "none", js_dump(served));
    AUTO_JSON json_object *left = status_at(site, STATUS_GATEWAY, "shop/edge", 2);
    CHECK_STR(js_string(condition(left, "Programmed"), "status"), "Unknown");
    load_gateway(site, "none", js_dump(left));
    CHECK(!status_at(site, STATUS_GATEWAY, "shop/edge", 3));
}
