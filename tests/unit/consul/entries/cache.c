#include "consul/entries/cache.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define OURS "'Meta':{'managed-by':'meshlet','meshlet-cluster':'uid'}"

static const struct entry_owner owner = {ENTRY_MANAGER_ROUTES, "uid"};

static enum entry_cache_listing
list(struct entry_cache *cache, uint64_t stamp, const char *text)
{
    AUTO_FREE char *json = xstrdup(text);
    for (char *p = json; (p = strchr(p, '\''));) {
        *p = '"';
    }
    return entry_cache_take_list(cache, ENTRY_ROUTER, stamp, json, strlen(json));
}

#define LISTED(name) "{'Kind':'service-router','Name':'" name "'," OURS "}"

TEST(a_list_does_not_undo_a_later_write)
{
    struct entry_cache *cache = entry_cache_create(&owner);
    CHECK_INT(list(cache, 0, "[" LISTED("old") "," LISTED("gone") "]"), ENTRY_CACHE_LISTED);
    CHECK(entry_cache_is_needed(cache, "service-defaults/gone"));

    uint64_t before = entry_cache_stamp(cache);
    AUTO_JSON json_object *json = test_json(LISTED("fresh"));
    struct config_entry *fresh = entry_from_json(ENTRY_ROUTER, json, &owner);
    entry_cache_set(cache, ENTRY_ROUTER, fresh->key, fresh);
    entry_unref(fresh);
    entry_cache_set(cache, ENTRY_ROUTER, "service-router/old", NULL);
    CHECK_INT(list(cache, before, "[" LISTED("old") "]"), ENTRY_CACHE_OVERTAKEN);
    CHECK(entry_cache_get(cache, "service-router/fresh") &&
          !entry_cache_is_confirmed(cache, ENTRY_ROUTER));
    CHECK_INT(dict_count(entry_cache_entries(cache, ENTRY_ROUTER)), 1);
    CHECK(!entry_cache_is_needed(cache, "service-defaults/gone"));

    CHECK_INT(list(cache, entry_cache_stamp(cache), "[" LISTED("old") "]"), ENTRY_CACHE_LISTED);
    CHECK(!entry_cache_get(cache, "service-router/fresh") &&
          entry_cache_is_confirmed(cache, ENTRY_ROUTER));
    CHECK_INT(entry_cache_changes(cache).foreign, 0);
    entry_cache_destroy(cache);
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
    struct entry_cache *cache = entry_cache_create(&owner);
    list(cache, 0, "[" LISTED("web") "]");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK_INT(list(cache, 0, bad[i]), ENTRY_CACHE_MALFORMED);
        CHECK(entry_cache_get(cache, "service-router/web") != NULL);
    }
    entry_cache_destroy(cache);
}

TEST(a_subset_is_needed_while_anyones_entry_names_it)
{
    struct entry_cache *cache = entry_cache_create(&owner);
    list(cache, 0,
         "[{'Kind':'service-router','Name':'Web','Routes':[{'Destination':{'ServiceSubset':'v2'}}]}"
         "]");
    CHECK(entry_cache_is_needed(cache, "service-resolver/web"));
    CHECK(entry_cache_is_needed(cache, "service-resolver/web#v2"));
    CHECK_INT(entry_cache_changes(cache).subsets, 0);

    list(cache, 0, "[]");
    CHECK(!entry_cache_is_needed(cache, "service-resolver/web"));
    CHECK_INT(entry_cache_changes(cache).subsets, 1);
    entry_cache_destroy(cache);
}
