#include "tests/unit/consul/names/rig.h"

static struct name_audit
audit_of(const struct court *court)
{
    return (struct name_audit){court->cache, court->record, &court->gone,
                               court->use_known ? &court->use : NULL};
}

/* Returns the column, and then the objects that have the problem. */
static const char *
outsiders(struct court *court)
{
    struct name_audit audit = audit_of(court);
    AUTO_PROBLEMS struct problems problems = {0};
    AUTO_FREE char *column = name_audit_outsiders(&audit, &problems);
    text_clear(&court->answer);
    text_puts(&court->answer, column);
    for (size_t i = 0; i < problems.count; i++) {
        CHECK_INT(problems.items[i].code, REASON_NAME_SHARED);
        text_format(&court->answer, "; %s", problems.items[i].object);
    }
    return text_cstr(&court->answer);
}

/* Makes the writes, and returns them. */
static const char *
tidy(struct court *court, const char *column)
{
    text_clear(&court->answer);
    for (int i = 0; i < 10; i++) {
        struct name_audit audit = audit_of(court);
        AUTO_JSON json_object *body = NULL;
        enum name_tidying step = name_audit_tidy(&audit, column, &body);
        if (step == NAME_TIDY) {
            break;
        } else if (step == NAME_DELETE) {
            CHECK_JSON(body, "{'preconditions':{'resourceVersion':'7'}}");
            return "delete";
        }
        CHECK_STR(js_string(body, "metadata.resourceVersion"), "7");
        text_puts(&court->answer, step == NAME_PATCH_SPEC ? "spec " : "status ");
        court_patch(court, body);
    }
    return text_cstr(&court->answer);
}

TEST(an_outsider_is_the_problem_of_each_holder_without_a_grant)
{
    AUTO_COURT struct court court =
        court_create("a/pay:Instances:Free a/pay:Route:Free", "b/pay:Instances:Adopted");
    court_catalog(&court, "a b");
    CHECK_STR(outsiders(&court), "");
    court_catalog(&court, "vm a b c");
    CHECK_STR(outsiders(&court),
              "outside Kubernetes and namespace c; Service/a/pay; Service/b/pay");
    court_grant(&court, "c", "pay");
    court_grant(&court, "a", "pay");
    CHECK_STR(outsiders(&court), "outside Kubernetes; Service/b/pay");

    struct name_audit audit = audit_of(&court);
    CHECK_STR(name_audit_insider(&audit), "b");
    court_delete(&court, "b", "pay");
    CHECK(!name_audit_insider(&audit));
    CHECK_STR(outsiders(&court), "");
}

TEST(a_namespace_whose_grant_is_withdrawn_is_an_outsider)
{
    AUTO_COURT struct court court = court_create("a/pay:Instances:Free", "b/pay:Instances:Grant");
    court_catalog(&court, "b");
    CHECK_STR(outsiders(&court), "namespace b; Service/a/pay");
}

TEST(a_gateways_own_instances_are_no_outsiders)
{
    AUTO_COURT struct court court = court_create("a/edge:Route:Free", NULL);
    court_catalog(&court, "ingress");
    CHECK_STR(outsiders(&court), "");
    court_catalog(&court, "ingress vm");
    CHECK_STR(outsiders(&court), "outside Kubernetes; Gateway/a/edge");
}

TEST(a_route_that_a_release_let_take_anothers_calls_is_reported)
{
    AUTO_COURT struct court court = court_create("b/pay:Route:Adopted", "a/pay:Instances:Adopted");
    court_catalog(&court, "a");
    CHECK_STR(outsiders(&court), "namespace b; Service/a/pay");
}

TEST(tidying_drops_only_who_is_gone)
{
    AUTO_COURT struct court court =
        court_create("a/pay:Instances:Free", "b/pay:Instances:Grant c/pay:Instances:Grant");
    court_delete(&court, "a", "pay");
    court_delete(&court, "b", "pay");
    CHECK_STR(tidy(&court, ""), "spec status spec status ");
    REQUIRE(court.record->n_holders == 1 && court.record->n_settled == 1);
    CHECK_STR(court.record->holders[0].owner.ns, "c");
    CHECK_STR(tidy(&court, "namespace x"), "status ");
    CHECK_STR(tidy(&court, "namespace x"), "");
    court_delete(&court, "c", "pay");
    CHECK_STR(tidy(&court, ""), "delete");
}

TEST(a_forged_holder_cannot_take_a_real_one_with_it)
{
    AUTO_COURT struct court court = court_create("a/pay:Instances:Free", "ap/ay:Instances:Free");
    CHECK_STR(court.record->holders[0].owner.uid, court.record->holders[1].owner.uid);
    court_delete(&court, "ap", "ay");
    tidy(&court, "");
    REQUIRE(court.record->n_holders == 1);
    CHECK_STR(court.record->holders[0].owner.ns, "a");
}
