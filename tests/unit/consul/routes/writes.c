/* The order in which a plan's entries are written and deleted. */
#include <string.h>

#include "tests/unit/consul/routes/rig.h"

#define OURS "'Meta':{'managed-by':'meshlet','meshlet-cluster':'unknown'}"
#define SPLIT "{'backendRefs':[{'name':'a'},{'name':'b'}]}"
#define HTTP "{'name':'http','port':80,'protocol':'HTTP'}"

TEST(an_entry_too_large_to_read_is_someone_elses)
{
    AUTO_SITE struct site *site = site_create();
    AUTO_TEXT struct text text = {0};
    text_puts(&text, "[{'Kind':'service-router','Name':'web'," OURS ",'Routes':[{}");
    for (int i = 0; i < JS_MAX_CONTAINERS; i++) {
        text_puts(&text, ",{}");
    }
    text_puts(&text, "]}]");
    for (char *p = text.data; (p = strchr(p, '\''));) {
        *p = '"';
    }
    CHECK_INT(entry_cache_take_list(site->entry_cache, ENTRY_ROUTER, 0, text.data, text.length),
              ENTRY_CACHE_LISTED);
    site_route(site, "shop/r", WEB, SPLIT);
    site_compile(site);
    CHECK_INT(site_attachment(site, "shop/r")->parent->blocked.reason, REASON_FOREIGN_ENTRY);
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
            if (route_plan_drops(site->plan, item->value, site->entry_cache)) {
                strlist_add(&doomed, item->key);
                text_putc(&site->answer, "PTDVSRG"[kind]);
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

TEST(a_write_is_pending_until_it_is_read_back)
{
    AUTO_SITE struct site *site = site_create();
    site_route(site, "shop/r", WEB, SPLIT);
    site_compile(site);
    site_write_all(site);
    const struct entry_batch *batch = &site_attachment(site, "shop/r")->parent->batch;
    struct config_entry *router = dict_get(&site->plan->entries, "service-router/web");

    entry_cache_set(site->entry_cache, router->kind, router->key, router);
    CHECK(entry_batch_progress(batch, site->entry_cache).pending);
    CHECK(!entry_batch_next(batch, site->entry_cache, NULL));
    CHECK(entry_batch_next_unread(batch, site->entry_cache) == router);

    site_store(site, router);
    CHECK(!entry_batch_progress(batch, site->entry_cache).pending);
    CHECK(!entry_batch_next_unread(batch, site->entry_cache));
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
    struct entry_progress progress = entry_batch_progress(&parent->batch, site->entry_cache);
    AUTO_FREE char *message = progress.message;
    CHECK(!progress.pending);
    CHECK_STR(message, "no");

    /* A later turn tries each of them once more. */
    struct dict tried = {0};
    CHECK_STR(entry_batch_next(&parent->batch, site->entry_cache, &tried)->key,
              "service-defaults/b");

    /* What another holder of the lease has written meanwhile is refused no more. */
    site_put(site, ENTRY_DEFAULTS, "{'Name':'b','Protocol':'http'," OURS "}");
    site_compile(site);
    CHECK(!site_attachment(site, "shop/r")->resolved.reason);
}
