/* Entries as Consul has them, and the order of writes and deletes. */
#include <string.h>

#include "tests/unit/consul/routes/rig.h"

#define OURS "'Meta':{'managed-by':'meshlet','meshlet-cluster':'unknown'}"
#define SPLIT "{'backendRefs':[{'name':'a'},{'name':'b'}]}"
#define HTTP "{'name':'http','port':80,'protocol':'HTTP'}"

static uint64_t
digest(enum entry_kind kind, const char *fields)
{
    AUTO_FREE char *text = xasprintf("{'Kind':'%s'," OURS ",%s}", entry_kind_name(kind), fields);
    AUTO_JSON json_object *json = test_json(text);
    struct config_entry *entry = entry_from_json(kind, json, "unknown");
    REQUIRE(entry && entry->ours);
    uint64_t result = entry->digest;
    entry_unref(entry);
    return result;
}

#define ROUTER(routes) digest(ENTRY_ROUTER, "'Name':'web','Routes':[" routes "]")
#define DESTINATION(fields) "{'Destination':{" fields "}}"

TEST(entries_are_compared_by_meaning)
{
    CHECK(digest(ENTRY_DEFAULTS, "'Name':'web','Protocol':'http'") ==
          digest(ENTRY_DEFAULTS,
                 "'Protocol':'http','Name':'WEB','MeshGateway':{},'Expose':{'Checks':false},"
                 "'Namespace':'default','Hash':12,'CreateIndex':3,'ModifyIndex':4"));
    CHECK(digest(ENTRY_SPLITTER, "'Name':'s','Splits':[{'Weight':66.67}]") ==
          digest(ENTRY_SPLITTER, "'Name':'s','Splits':[{'Weight':66.669998,'ServiceSubset':''}]"));
    CHECK(digest(ENTRY_SPLITTER, "'Name':'s','Splits':[{'Weight':66.67}]") !=
          digest(ENTRY_SPLITTER, "'Name':'s','Splits':[{'Weight':66.66}]"));

    uint64_t minute = ROUTER(DESTINATION("'RequestTimeout':'1m'"));
    CHECK(minute == ROUTER(DESTINATION("'RequestTimeout':'1m0s'")));
    CHECK(minute == ROUTER(DESTINATION("'RequestTimeout':60000000000")));
    CHECK(minute != ROUTER(DESTINATION("'RequestTimeout':'1m','NumRetries':1")));
    CHECK(ROUTER(DESTINATION("'Service':'a'") "," DESTINATION("'Service':'b'")) !=
          ROUTER(DESTINATION("'Service':'b'") "," DESTINATION("'Service':'a'")));
    CHECK(ROUTER(DESTINATION("'RequestHeaders':{'Set':{'Hash':'a'}}")) !=
          ROUTER(DESTINATION("'RequestHeaders':{'Set':{'Hash':'b'}}")));
}

static enum entry_cache_listing
list(struct entry_cache *entry_cache, uint64_t stamp, const char *text)
{
    AUTO_FREE char *json = xstrdup(text);
    for (char *p = json; (p = strchr(p, '\''));) {
        *p = '"';
    }
    return entry_cache_take_list(entry_cache, ENTRY_ROUTER, stamp, json, strlen(json));
}

#define LISTED(name) "{'Kind':'service-router','Name':'" name "'," OURS "}"

TEST(a_list_does_not_undo_a_later_write)
{
    AUTO_SITE struct site *site = site_create();
    struct entry_cache *entry_cache = site->entry_cache;
    CHECK_INT(list(entry_cache, 0, "[" LISTED("old") "," LISTED("gone") "]"), ENTRY_CACHE_LISTED);
    CHECK(entry_cache_is_needed(entry_cache, "service-defaults/gone"));

    uint64_t before = entry_cache_stamp(entry_cache);
    site_put(site, ENTRY_ROUTER, "{'Name':'fresh'," OURS "}");
    entry_cache_set(entry_cache, ENTRY_ROUTER, "service-router/old", NULL);
    CHECK_INT(list(entry_cache, before, "[" LISTED("old") "]"), ENTRY_CACHE_OVERTAKEN);
    CHECK(entry_cache_get(entry_cache, "service-router/fresh") &&
          !entry_cache_is_confirmed(entry_cache, ENTRY_ROUTER));
    CHECK_INT(dict_count(entry_cache_entries(entry_cache, ENTRY_ROUTER)), 1);
    CHECK(!entry_cache_is_needed(entry_cache, "service-defaults/gone"));

    CHECK_INT(list(entry_cache, entry_cache_stamp(entry_cache), "[" LISTED("old") "]"),
              ENTRY_CACHE_LISTED);
    CHECK(!entry_cache_get(entry_cache, "service-router/fresh") &&
          entry_cache_is_confirmed(entry_cache, ENTRY_ROUTER));
    CHECK_INT(entry_cache_changes(entry_cache).foreign, 0);
}

TEST(a_malformed_list_is_not_an_empty_one)
{
    static const char *const bad[] = {"",
                                      "{}",
                                      "<html>",
                                      "[" LISTED("x"),
                                      "[3]",
                                      "[{}]",
                                      "[{'Kind':'service-splitter','Name':'x'}]"};
    AUTO_SITE struct site *site = site_create();
    list(site->entry_cache, 0, "[" LISTED("web") "]");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK_INT(list(site->entry_cache, 0, bad[i]), ENTRY_CACHE_MALFORMED);
        CHECK(entry_cache_get(site->entry_cache, "service-router/web") != NULL);
    }
}

TEST(an_entry_too_large_to_read_is_someone_elses)
{
    AUTO_SITE struct site *site = site_create();
    AUTO_TEXT struct text text = {0};
    text_puts(&text, "[{'Kind':'service-router','Name':'web'," OURS ",'Routes':[{}");
    for (int i = 0; i < JS_MAX_CONTAINERS; i++) {
        text_puts(&text, ",{}");
    }
    text_puts(&text, "]}]");
    CHECK_INT(list(site->entry_cache, 0, text.data), ENTRY_CACHE_LISTED);
    site_route(site, "shop/r", WEB, SPLIT);
    site_compile(site);
    CHECK_STR(site_attachment(site, "shop/r")->parent->clash.reason, FOREIGN_REASON);
    CHECK_INT(dict_count(&site->plan->entries), 0);
}

/* Deletes all that may go at once, and returns their kinds. */
static const char *
sweep(struct site *site)
{
    AUTO_STRLIST struct strlist doomed = {0};
    text_clear(&site->answer);
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        DICT_FOR_EACH (item, entry_cache_entries(site->entry_cache, kind)) {
            if (order_may_delete(site->plan, site->entry_cache, item->value)) {
                strlist_add(&doomed, item->key);
                text_putc(&site->answer, "PDSRG"[kind]);
            }
        }
    }
    for (size_t i = 0; i < doomed.count; i++) {
        const char *key = doomed.items[i];
        entry_cache_set(site->entry_cache, entry_cache_get(site->entry_cache, key)->kind, key,
                        NULL);
    }
    return text_cstr(&site->answer);
}

TEST(entries_are_written_from_the_leaves_and_deleted_from_the_top)
{
    AUTO_SITE struct site *site = site_create();
    site_put(site, ENTRY_DEFAULTS, "{'Name':'b','Protocol':'http'}");
    site_gateway(site, "shop/edge", HTTP);
    site_route(site, "shop/r", EDGE, SPLIT);
    site_compile(site);
    CHECK_STR(site_write_all(site), "DDDSRG");

    /* The old splitter stays until the router has let go of it. */
    site_route(site, "shop/r", EDGE, "{'backendRefs':[{'name':'a','weight':3},{'name':'b'}]}");
    site_compile(site);
    CHECK_STR(sweep(site), "");
    CHECK_STR(site_write_all(site), "SR");
    CHECK_STR(sweep(site), "S");

    site_load(site, "GatewayClass", "ours", "'spec':{'controllerName':'example.com/other'}");
    site->inputs.mirrors_namespaces = true;
    site_compile(site);
    CHECK_STR(sweep(site), "");
    site->inputs.mirrors_namespaces = false;
    site_compile(site);
    static const char *const rounds[] = {"DG", "R", "DS", "D", ""};
    for (size_t i = 0; i < ARRAY_SIZE(rounds); i++) {
        CHECK_STR(sweep(site), rounds[i]);
    }
    CHECK(entry_cache_get(site->entry_cache, "service-defaults/b") != NULL);
}

static void
refuse(struct site *site, const struct config_entry *entry)
{
    entry_cache_set_refusal(site->entry_cache, entry->key, entry->digest, "no");
    site_compile(site);
}

TEST(a_refusal_stops_only_what_needs_that_entry)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/r", WEB, SPLIT);
    site_compile(site);
    refuse(site, dict_get(&site->plan->entries, "service-defaults/b"));
    CHECK_STR(site_attachment(site, "shop/r")->resolved.message, "no");

    refuse(site, site_splitter(site, "shop/r"));
    CHECK_STR(site_write_all(site), "DDD");
    const struct plan_parent *parent = site_attachment(site, "shop/r")->parent;
    struct progress progress = order_progress(parent, site->entry_cache);
    AUTO_FREE char *message = progress.message;
    CHECK(!progress.pending);
    CHECK_STR(message, "no");

    /* A later turn tries each of them once more. */
    struct dict tried = {0};
    CHECK_STR(order_next_write(parent, site->entry_cache, &tried)->key, "service-defaults/b");

    /* What another holder of the lease has written meanwhile is refused no more. */
    site_put(site, ENTRY_DEFAULTS, "{'Name':'b','Protocol':'http'," OURS "}");
    site_compile(site);
    CHECK(!site_attachment(site, "shop/r")->resolved.reason);
}

TEST(trouble_with_the_servers_is_no_refusal)
{
    CHECK(order_is_refusal(500, "HTTP 500: rpc error making call: discovery chain \"a\" uses "
                                "inconsistent protocols"));
    CHECK(order_is_refusal(403, "HTTP 403: Permission denied"));
    CHECK(!order_is_refusal(403, "HTTP 403: ACL not found"));
    CHECK(!order_is_refusal(500, "HTTP 500: No cluster leader"));
    CHECK(!order_is_refusal(500, "HTTP 500: rpc error making call: EOF"));
    CHECK(!order_is_refusal(502, "HTTP 502"));
    CHECK(!order_is_refusal(0, "Empty reply from server"));
}
