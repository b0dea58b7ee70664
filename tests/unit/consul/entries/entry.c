#include "consul/entries/entry.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define OURS "'Meta':{'managed-by':'meshlet','meshlet-cluster':'uid'}"

static const struct entry_owner owner = {ENTRY_MANAGER_ROUTES, "uid"};

static uint64_t
digest(enum entry_kind kind, const char *fields)
{
    AUTO_FREE char *text = xasprintf("{'Kind':'%s'," OURS ",%s}", entry_kind_name(kind), fields);
    AUTO_JSON json_object *json = test_json(text);
    struct config_entry *entry = entry_from_json(kind, json, &owner);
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

TEST(another_jobs_entry_is_foreign)
{
    const struct entry_owner other = {"meshlet-other", "uid"};
    AUTO_JSON json_object *json = entry_start(ENTRY_ROUTER, "web", &other, NULL);
    CHECK(entry_is_ours(json, &other) && !entry_is_ours(json, &owner));
}
