#include "tests/unit/consul/names/rig.h"

static void
check_key(const char *consul_ns, const char *name, const char *wanted)
{
    AUTO_FREE char *key = name_record_key(consul_ns, name);
    CHECK_STR(key, wanted);
}

/* These are stored, so they must never change. */
TEST(a_record_is_named_for_its_consul_name)
{
    check_key(NULL, "Billing", "billing");
    check_key("Default", "billing", "billing");
    check_key("Shop", "billing", "billing.shop");
    check_key(NULL, "billing.shop", "billingshop.hash.da8e3869251ef20c");
    check_key("a_b", "\xc3\xa9/-", "x.hash.050b535189357369");
}

TEST(a_new_record_is_found_by_its_shard)
{
    struct name_claim claim = {
        "Pay", "Shop", NAME_FOR_ROUTE, {"v1", "Service", "a", "payments", "u"}, 0, false};
    AUTO_JSON json_object *body = name_record_new(&claim, NAME_BASIS_GRANT);
    CHECK_JSON(js_object(body, "spec"),
               "{'name':'pay','consulNamespace':'shop','holders':[{'namespace':'a',"
               "'kind':'Service','name':'payments','uid':'u','for':'Route','basis':'Grant'}]}");

    AUTO_FREE char *selector = name_record_shard_selector(&claim);
    AUTO_TEXT struct text labels = {0};
    JS_FOR_EACH_FIELD (label, js_object(body, "metadata.labels")) {
        text_format(&labels, "%s%s=%s", labels.length ? "," : "", label.name,
                    js_string(label.value, ""));
    }
    CHECK_STR(text_cstr(&labels), selector);
}

TEST(joining_keeps_the_others_and_holds_for_one_version)
{
    AUTO_COURT struct court court =
        court_create("a/pay:Instances:Free b/pay:Route:Grant", "b/pay:Route:Grant a/x:Route:Free");
    struct name_claim claim = {.name = "pay", .owner = {"v1", "Service", "c", "pay", "cpay"}};
    AUTO_JSON json_object *patch = name_record_join_patch(court.record, &claim, NAME_BASIS_ADOPTED);
    CHECK_JSON(js_object(patch, "metadata"), "{'resourceVersion':'7'}");
    court_patch(&court, patch);
    REQUIRE(court.record->n_holders == 4);
    CHECK_STR(court.record->holders[2].id, "Service/a/x/ax");
    CHECK_STR(court.record->holders[3].id, "Service/c/pay/cpay");
    CHECK_STR(court.record->also, "b,c");
}

TEST(one_namespace_cannot_fill_a_record)
{
    AUTO_TEXT struct text holders = {0};
    for (int i = 0; i < NAME_HOLDERS_PER_NAMESPACE; i++) {
        text_format(&holders, " a/s%d:Instances:Free", i);
    }
    AUTO_COURT struct court court = court_create(holders.data, NULL);
    CHECK(!name_record_has_room(court.record, "a") && name_record_has_room(court.record, "b"));

    for (int i = NAME_HOLDERS_PER_NAMESPACE; i < NAME_HOLDERS_MOST; i++) {
        text_format(&holders, " n%d/s:Instances:Grant", i);
    }
    AUTO_COURT struct court full = court_create(holders.data, NULL);
    CHECK(!name_record_has_room(full.record, "b"));
    AUTO_FREE char *also = name_record_also(full.record);
    CHECK_STR(also, "n12,n13,n14,n15,n16,n17,...");
}
