#include "tests/unit/consul/names/rig.h"

#define INSTANCES NAME_FOR_INSTANCES
#define ROUTE NAME_FOR_ROUTE
#define BACKEND NAME_FOR_BACKEND

/* Returns the holders that had to be looked for, and then the ruling. */
static const char *
hear(struct court *court, const char *ns, const char *name, enum name_purpose purpose,
     bool in_force)
{
    static const char *const bases[] = {"free", "adopted", "grant"};
    AUTO_FREE char *uid = xasprintf("%s%s", ns, name);
    struct name_claim claim = {
        .name = "Pay",
        .purpose = purpose,
        .owner = {"v1", str_eq(name, "edge") ? "Gateway" : "Service", ns, name, uid},
        .in_force = in_force,
    };
    struct name_evidence evidence = {court->cache,
                                     court->record,
                                     &court->present,
                                     &court->gone,
                                     court->use_known ? &court->use : NULL,
                                     NULL};
    dict_clear(&court->present, NULL);
    text_clear(&court->answer);

    struct name_ruling ruling;
    while ((ruling = name_rule(&claim, &evidence)).finding == NAME_NEEDS_HOLDER) {
        text_format(&court->answer, "%s? ", ruling.holder->owner.uid);
        dict_put(&court->present, ruling.holder->id, NULL);
    }
    AUTO_FREE char *refusal = ruling.refusal;
    text_puts(&court->answer, ruling.finding == NAME_NEEDS_CATALOG  ? "catalog?"
                              : ruling.finding == NAME_IS_HELD      ? "held"
                              : ruling.finding == NAME_IS_TOLERATED ? "tolerated"
                              : ruling.finding == NAME_IS_LAWFUL    ? bases[ruling.basis]
                                                                    : refusal);
    return text_cstr(&court->answer);
}

TEST(with_no_record_the_catalog_decides)
{
    AUTO_COURT struct court court = court_create(NULL, NULL);
    CHECK_STR(hear(&court, "a", "pay", INSTANCES, false), "catalog?");
    CHECK_STR(hear(&court, "a", "pay", INSTANCES, true), "adopted");
    court_catalog(&court, "");
    CHECK_STR(hear(&court, "a", "pay", INSTANCES, false), "free");
    court_catalog(&court, "vm b");
    CHECK_STR(hear(&court, "b", "pay", ROUTE, false), "adopted");
    CHECK_HAS(hear(&court, "a", "pay", INSTANCES, false),
              "\"Pay\" has instances from outside Kubernetes and namespace b, but none from "
              "namespace a");
    court_grant(&court, "a", "x, PAY");
    CHECK_STR(hear(&court, "a", "pay", INSTANCES, false), "grant");

    court_catalog(&court, "ingress");
    CHECK_STR(hear(&court, "b", "edge", ROUTE, false), "free");
    CHECK_HAS(hear(&court, "b", "pay", ROUTE, false), "outside Kubernetes");
}

TEST(instances_that_acls_hide_keep_a_newcomer_out)
{
    AUTO_COURT struct court court = court_create(NULL, NULL);
    court_catalog(&court, "");
    court.use.partial = true;
    CHECK_HAS(hear(&court, "a", "pay", INSTANCES, false), "instances that ACLs hide");
    CHECK_STR(hear(&court, "a", "pay", INSTANCES, true), "adopted");

    court_catalog(&court, "a");
    court.use.partial = true;
    CHECK_STR(hear(&court, "a", "pay", INSTANCES, false), "adopted");
    court_grant(&court, "b", "pay");
    CHECK_STR(hear(&court, "b", "pay", INSTANCES, false), "grant");
}

TEST(a_holder_needs_no_catalog_whoever_has_joined)
{
    AUTO_COURT struct court court = court_create("a/pay:Instances:Free", "b/pay:Instances:Adopted");
    CHECK_STR(hear(&court, "a", "pay", INSTANCES, false), "held");
    CHECK_STR(hear(&court, "b", "pay", INSTANCES, false), "held");
    CHECK_STR(hear(&court, "a", "pay", ROUTE, false), "free");
    CHECK_STR(hear(&court, "a", "second", INSTANCES, false), "apay? free");
    CHECK_STR(hear(&court, "c", "pay", INSTANCES, false), "catalog?");
}

TEST(a_name_is_held_without_instances_until_its_holders_are_gone)
{
    AUTO_COURT struct court court = court_create("a/pay:Route:Free", "a/second:Backend:Free");
    court_catalog(&court, "");
    CHECK_HAS(hear(&court, "b", "pay", INSTANCES, false),
              "apay? the Consul name \"Pay\" is held by Service a/pay;");
    court_delete(&court, "a", "pay");
    CHECK_HAS(hear(&court, "b", "pay", INSTANCES, false), "held by Service a/second;");
    court_delete(&court, "a", "second");
    CHECK_STR(hear(&court, "b", "pay", INSTANCES, false), "free");

    /* Nor does a holder that is gone vouch for its own namespace. */
    court_catalog(&court, "vm");
    CHECK_HAS(hear(&court, "a", "third", INSTANCES, false), "outside Kubernetes");
}

TEST(what_a_release_left_is_lawful_beside_a_holder)
{
    AUTO_COURT struct court court = court_create("a/pay:Instances:Adopted", NULL);
    CHECK_STR(hear(&court, "b", "pay", INSTANCES, true), "adopted");
    court_catalog(&court, "a c");
    CHECK_STR(hear(&court, "c", "pay", INSTANCES, false), "adopted");
}

TEST(a_grant_beats_a_route_but_no_instances)
{
    AUTO_COURT struct court court =
        court_create("b/pay:Route:Free b/pay:Backend:Free", "a/pay:Instances:Grant");
    court_grant(&court, "a", "*");
    CHECK_HAS(hear(&court, "b", "pay", ROUTE, true), "Service a/pay, which has a grant");
    CHECK_STR(hear(&court, "b", "pay", BACKEND, true), "apay? catalog?");
    court_catalog(&court, "a");
    CHECK_HAS(hear(&court, "b", "pay", BACKEND, true), "which has a grant");

    /* The beaten route is no way in for pods. */
    CHECK_HAS(hear(&court, "b", "pay", INSTANCES, false), "held by Service a/pay");

    court_catalog(&court, "a b");
    CHECK_STR(hear(&court, "b", "pay", BACKEND, true), "apay? held");
    CHECK_HAS(hear(&court, "b", "pay", ROUTE, true), "which has a grant");

    court_grant(&court, "b", "pay");
    CHECK_STR(hear(&court, "b", "pay", ROUTE, true), "held");
    court_grant(&court, "b", "");
    court_delete(&court, "a", "pay");
    CHECK_STR(hear(&court, "b", "pay", ROUTE, false), "held");
}

TEST(a_grant_that_is_withdrawn_holds_nothing)
{
    AUTO_COURT struct court court = court_create("a/pay:Instances:Free", "b/pay:Instances:Grant");
    court_catalog(&court, "b");
    CHECK_STR(hear(&court, "b", "pay", INSTANCES, false), "apay? tolerated");
    CHECK_STR(hear(&court, "a", "pay", ROUTE, false), "free");
    court_catalog(&court, "");
    CHECK_STR(hear(&court, "b", "pay", INSTANCES, true), "apay? tolerated");
    CHECK_HAS(hear(&court, "b", "pay", INSTANCES, false), "held by Service a/pay");

    court_delete(&court, "a", "pay");
    CHECK_STR(hear(&court, "c", "pay", INSTANCES, false), "free");
    court_catalog(&court, "b");
    CHECK_STR(hear(&court, "b", "pay", INSTANCES, true), "free");
}

TEST(a_namespace_that_cannot_be_read_keeps_its_granted_hold)
{
    AUTO_COURT struct court court = court_create("unread/pay:Instances:Grant", NULL);
    court_catalog(&court, "");
    CHECK_HAS(hear(&court, "b", "pay", INSTANCES, false), "held by Service unread/pay");
}

TEST(reserved_names_are_refused_before_anyone_is_asked)
{
    struct name_guard none = {0};
    struct name_claim claim = {.name = "Consul"};
    struct name_verdict verdict = name_guard_ask(&none, &claim);
    CHECK_INT(verdict.answer, NAME_REFUSED);
    CHECK_HAS(verdict.message, "\"Consul\" is reserved");
    claim.in_force = true;
    CHECK_INT(name_guard_ask(&none, &claim).answer, NAME_ALLOWED);
    claim.purpose = ROUTE;
    CHECK_INT(name_guard_ask(&none, &claim).answer, NAME_REFUSED);
}
