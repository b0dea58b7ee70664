/* Routes that multiply, and what stays when they outgrow the budget. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/consul/routes/rig.h"

#define OPEN "'protocol':'HTTP','allowedRoutes':{'namespaces':{'from':'All'}}"
#define WAS_ACCEPTED(parent, generation)                                                           \
    "'status':{'parents':[{'controllerName':'" GATEWAY_CONTROLLER "','parentRef':" parent          \
    ",'conditions':[{'type':'Accepted','status':'True','observedGeneration':" #generation "}]}]}"

static void
load_gateway(struct site *site, int n_listeners)
{
    AUTO_TEXT struct text listeners = {0};
    for (int i = 0; i < n_listeners; i++) {
        text_format(&listeners, "%s{'name':'l%d','port':%d," OPEN "}", i ? "," : "", i, 80 + i);
    }
    site_gateway(site, "shop/edge", listeners.data);
}

/* The route is as old as 'age' says, in its second generation.  Each rule is a prefix, with a
 * header of 'padding' bytes. */
static void
load(struct site *site, const char *key, int age, const char *parent, int n_hosts, int n_rules,
     int padding, const char *status)
{
    const char *name = strchr(key, '/') + 1;
    AUTO_TEXT struct text hosts = {0}, rules = {0};
    for (int i = 0; i < n_hosts; i++) {
        text_format(&hosts, "%s'%s%d.io'", i ? "," : "", name, i);
    }
    for (int i = 0; i < n_rules; i++) {
        text_format(&rules,
                    "%s{'backendRefs':[{'name':'%s'}],'matches':[{'path':{'value':'/%s/%d'}",
                    i ? "," : "", str_starts(key, "shop") ? "a" : "m", name, i);
        if (padding) {
            text_format(&rules, ",'headers':[{'name':'h','value':'%0*d'}]", padding, 0);
        }
        text_puts(&rules, "}]}");
    }
    site_load(
        site, "HTTPRoute", key,
        "'metadata':{'generation':2},'spec':{'parentRefs':[%s],'hostnames':[%s],'rules':[%s]},%s",
        parent, text_cstr(&hosts), text_cstr(&rules), str_or(status, "'status':{}"));
    ((struct meta *) dict_get(site->inputs.routes, key))->created = age;
}

static size_t
planned_bytes(const struct site *site)
{
    size_t bytes = 0;
    DICT_FOR_EACH (item, &site->plan->entries) {
        bytes += strlen(((const struct config_entry *) item->value)->body);
    }
    return bytes;
}

static size_t
count_dropped(const struct site *site)
{
    size_t count = 0;
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        DICT_FOR_EACH (item, entry_cache_entries(site->entry_cache, kind)) {
            count += route_plan_drops(site->plan, item->value, site->entry_cache);
        }
    }
    return count;
}

static void
restart(struct site *site)
{
    route_plan_destroy(STEAL(site->plan));
    site_advance(site);
}

TEST(a_full_router_turns_the_youngest_routes_away)
{
    AUTO_SITE struct site *site = site_create();
    for (int i = 0; i < 40; i++) {
        AUTO_TEXT struct text rule = {0};
        for (int j = 0; j < 100; j++) {
            text_format(&rule, "%s{'matches':[{'path':{'value':'/%d/%d'}}]}", j ? "," : "", i, j);
        }
        AUTO_FREE char *key = xasprintf("shop/r%d", i);
        site_route(site, key, WEB, text_cstr(&rule));
    }
    site_compile(site);
    CHECK(site_attachment(site, "shop/r35")->parent != NULL);
    CHECK_HAS(site_attachment(site, "shop/r36")->accepted.message, "with the other routes");
    AUTO_JSON json_object *readable = site_entry(site, "service-router/web");
    CHECK_INT(js_length(js_array(readable, "Routes")), 36 * 200 + 1);
}

TEST(a_product_is_refused_before_it_is_built)
{
    AUTO_SITE struct site *site = site_create();
    load_gateway(site, 64);
    load(site, "shop/hosts", 1, EDGE, 16, 1, 0, NULL);
    load(site, "shop/wide", 2, EDGE, 0, 128, 1000, NULL);
    site_compile(site);
    CHECK(site_attachment(site, "shop/hosts")->parent != NULL);
    CHECK_INT(site_attachment(site, "shop/wide")->accepted.reason, REASON_OVER_BUDGET);
    CHECK_HAS(site_attachment(site, "shop/wide")->accepted.message, "12 MiB");
    CHECK(planned_bytes(site) < 1 << 20);

    load(site, "shop/wide", 2, EDGE, 0, 128, 4000, NULL);
    site_compile(site);
    CHECK_HAS(site_attachment(site, "shop/wide")->accepted.message, "by itself");
}

TEST(a_wildcard_is_charged_only_for_the_hostnames_below_it)
{
    AUTO_SITE struct site *site = site_create();
    load_gateway(site, 1);
    for (int i = 0; i < 400; i++) {
        AUTO_FREE char *key = xasprintf("shop/r%d", i);
        site_load(site, "HTTPRoute", key,
                  "'spec':{'parentRefs':[" EDGE "],'hostnames':['*.t%d.io','www.t%d.io']}", i, i);
    }
    site_advance(site);
    CHECK(site_attachment(site, "shop/r399")->parent != NULL);
}

TEST(work_is_bounded_for_each_namespace)
{
    AUTO_SITE struct site *site = site_create();
    load_gateway(site, 64);
    for (int i = 0; i < 30; i++) {
        AUTO_FREE char *key = xasprintf("mall/r%d", i);
        load(site, key, i, EDGE ",{'name':'edge','namespace':'shop','port':80}", 16, 64, 0, NULL);
    }
    load(site, "shop/r", 99, EDGE, 1, 1, 0, NULL);
    site_advance(site);
    CHECK_HAS(site_attachment(site, "mall/r0")->accepted.message, "4 MiB");
    CHECK_HAS(site_attachment(site, "mall/r29")->accepted.message, "20000 hostnames");
    CHECK_INT(((struct route_verdict *) dict_get(&site->plan->routes, "mall/r29"))->count, 1);
    CHECK(site_attachment(site, "shop/r")->parent != NULL);
}

TEST(an_older_route_that_grows_displaces_nothing_and_keeps_what_it_had)
{
    AUTO_SITE struct site *site = site_create();
    site_load(site, "Service", "mall/m", " ");
    load_gateway(site, 1);
    load(site, "mall/old", 1, EDGE, 0, 1, 0, NULL);
    load(site, "shop/young", 2, EDGE, 0, 100, 1000, NULL);
    site_compile(site);
    site_write_all(site);

    load(site, "mall/old", 1, EDGE, 0, 100, 2500, NULL);
    for (int run = 0; run < 2; run++) {
        site_advance(site);
        CHECK(site_attachment(site, "shop/young")->parent != NULL);
        CHECK_HAS(site_attachment(site, "mall/old")->accepted.message, STANDING_KEPT);
        CHECK_STR(site_write_all(site), "");
    }

    /* The other namespace's edits still go through, beside the kept rules. */
    load(site, "shop/young", 2, EDGE, 0, 101, 1000, NULL);
    site_advance(site);
    CHECK_STR(site_write_all(site), "R");
    CHECK_INT(site_attachment(site, "mall/old")->served->n_rules, 1);

    /* After a restart, the statuses tell who was there first. */
    load(site, "mall/old", 1, EDGE, 0, 100, 2500, WAS_ACCEPTED(EDGE, 1));
    load(site, "shop/young", 2, EDGE, 0, 101, 1000, WAS_ACCEPTED(EDGE, 2));
    restart(site);
    CHECK(site_attachment(site, "shop/young")->parent != NULL);
    CHECK_INT(site_attachment(site, "mall/old")->accepted.reason, REASON_OVER_BUDGET);

    load(site, "mall/old", 1, EDGE, 0, 2, 0, NULL);
    site_advance(site);
    CHECK(site_attachment(site, "mall/old")->parent != NULL);
}

TEST(a_new_leader_keeps_what_it_can_no_longer_compile)
{
    AUTO_SITE struct site *site = site_create();
    site_load(site, "Service", "mall/m", " ");
    load_gateway(site, 1);
    load(site, "shop/on-service", 1, WEB, 0, 1, 0, NULL);
    load(site, "shop/host", 2, EDGE, 1, 1, 0, NULL);
    load(site, "mall/guest", 3, EDGE, 2, 1, 0, NULL);
    site_compile(site);
    site_write_all(site);

    load(site, "shop/on-service", 1, WEB, 0, 128, 4000, WAS_ACCEPTED(WEB, 1));
    load(site, "mall/guest", 3, EDGE, 3, 128, 4000, WAS_ACCEPTED(EDGE, 1));
    restart(site);
    CHECK(site_attachment(site, "shop/on-service")->is_kept);
    CHECK(site_attachment(site, "mall/guest")->is_kept);
    CHECK_STR(site_write_all(site), "");
    CHECK_INT(count_dropped(site), 0);

    load(site, "shop/host", 2, EDGE, 1, 2, 0, NULL);
    site_advance(site);
    CHECK_STR(site_write_all(site), "R");
}

TEST(a_guest_cannot_lock_others_out)
{
    AUTO_SITE struct site *site = site_create();
    load_gateway(site, 1);
    for (int i = 0; i < 12; i++) {
        AUTO_FREE char *key = xasprintf("shop/h%d-", i);
        load(site, key, i, EDGE, 16, 1, 0, NULL);
    }
    load(site, "mall/first", 20, EDGE, 0, 6, 1000, NULL);
    site_advance(site);
    CHECK(site_attachment(site, "mall/first")->parent != NULL);

    /* Each would fit alone, but all their copies count. */
    load(site, "mall/second", 21, EDGE, 0, 6, 1000, NULL);
    load(site, "shop/late", 22, EDGE, 1, 1, 0, NULL);
    site_advance(site);
    CHECK_HAS(site_attachment(site, "mall/second")->accepted.message, "4 MiB");
    CHECK(site_attachment(site, "shop/late")->parent != NULL);

    AUTO_SITE struct site *other = site_create();
    load_gateway(other, 1);
    load(other, "mall/wide", 1, EDGE, 0, 1000, 0, NULL);
    site_advance(other);
    CHECK_HAS(site_attachment(other, "mall/wide")->accepted.message, "a quarter");
}

static void
lose(struct dict *views, const struct view_class *view, const char *key)
{
    view->destroy(dict_remove(views, key));
}

TEST(what_a_new_leader_cannot_read_is_not_absent)
{
    struct dict shop = {0}, mall = {0};
    dict_put(&shop, "shop", NULL);
    dict_put(&mall, "mall", NULL);
    for (int lost = 0; lost < 4; lost++) {
        AUTO_SITE struct site *site = site_create();
        site_load(site, "Service", "mall/m", " ");
        site_load(site, "ReferenceGrant", "mall/g",
                  "'spec':{'from':[{'group':'" GATEWAY_GROUP
                  "','kind':'HTTPRoute','namespace':'shop'}],"
                  "'to':[{'kind':'Service'}]}");
        site_load(
            site, "HTTPRoute", "shop/far",
            "'spec':{'parentRefs':[" WEB
            "],'rules':[{'backendRefs':[{'name':'m','namespace':'mall'}]}]}," WAS_ACCEPTED(WEB, 0));
        load_gateway(site, 2);
        load(site, "shop/near", 1, WEB, 0, 1, 0, WAS_ACCEPTED(WEB, 2));
        load(site, "shop/host", 2, EDGE, 1, 1, 0, WAS_ACCEPTED(EDGE, 2));
        load(site, "mall/guest", 3, EDGE, 2, 1, 0, WAS_ACCEPTED(EDGE, 2));
        site_compile(site);
        site_write_all(site);

        if (lost == 0) {
            lose(&site->manifests.services, &service_view, "mall/m");
            site->inputs.unknown_services = &mall;
        } else if (lost == 1) {
            lose(&site->manifests.grants, &grant_view, "mall/g");
            site->inputs.unknown_grants = &mall;
        } else {
            lose(&site->manifests.routes, &httproute_view, lost == 2 ? "shop/near" : "mall/guest");
            site->inputs.unknown_routes = lost == 2 ? &shop : &mall;
        }
        restart(site);
        site_advance(site);
        CHECK_STR(site_write_all(site), "");
        CHECK_INT(count_dropped(site), 0);
    }
    dict_clear(&shop, NULL);
    dict_clear(&mall, NULL);
}

TEST(a_gateway_that_grows_keeps_its_entries)
{
    AUTO_SITE struct site *site = site_create();
    load_gateway(site, 1);
    load(site, "shop/r", 1, EDGE, 1, 100, 1000, NULL);
    site_compile(site);
    site_write_all(site);

    load_gateway(site, 64);
    site_advance(site);
    const struct plan_parent *gateway = site_attachment(site, "shop/r")->parent;
    REQUIRE(gateway);
    CHECK_INT(gateway->blocked.reason, REASON_OVER_BUDGET);
    site_advance(site);
    CHECK_STR(site_write_all(site), "");
    CHECK_INT(count_dropped(site), 0);
}

TEST(a_large_change_is_built_over_several_runs)
{
    AUTO_SITE struct site *site = site_create();
    load_gateway(site, 1);
    load(site, "shop/r", 1, EDGE, 6, 1, 0, NULL);
    site_compile(site);
    site_write_all(site);

    load(site, "shop/r", 1, EDGE, 6, 2, 0, NULL);
    site->inputs.build_limit = 1;
    int runs = 1;
    for (site_advance(site); site->plan->unfinished && runs < 10; site_advance(site), runs++) {
        CHECK_STR(site_write_all(site), "");
        CHECK_INT(count_dropped(site), 0);
    }
    CHECK_INT(runs, 6);
    CHECK_STR(site_write_all(site), "RRRRRR");
}
