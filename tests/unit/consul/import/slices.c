#include "consul/import/slices.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/backoff.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

/* A Service, Consul's instances, and an API server that takes every write. */
struct depot {
    json_object *service, *instances;
    bool filtered;
    struct dict slices, taken;
    struct problems problems;
    struct text writes;
};

#define AUTO_DEPOT __attribute__((cleanup(depot_clear)))

static struct depot
depot_create(void)
{
    return (struct depot){
        .service = test_json("{'metadata':{'namespace':'shop','name':'db','uid':'u','annotations':"
                             "{'meshlet.io/import':'ledger'}},'spec':{'ports':[{'name':'sql',"
                             "'port':5432,'targetPort':5433},{'name':'other','port':1}]}}"),
        .instances = json_object_new_object(),
    };
}

static void
depot_clear(struct depot *depot)
{
    json_object_put(depot->service);
    json_object_put(depot->instances);
    dict_clear(&depot->slices, import_slice_view.destroy);
    dict_clear(&depot->taken, NULL);
    problems_clear(&depot->problems);
    text_destroy(&depot->writes);
}

/* A NULL 'address' is made from the number. */
static void
put(struct depot *depot, int number, const char *address, int port, bool healthy)
{
    AUTO_FREE char *id = xasprintf("%d", number);
    AUTO_FREE char *made = xasprintf("10.0.%d.%d", number / 200, number % 200 + 1);
    AUTO_FREE char *text =
        xasprintf("{'Service':{'ID':'%s','Address':'%s','Port':%d,'Tags':['t%d']},'Checks':[{'"
                  "Status':'%s'}]}",
                  id, str_or(address, made), port, number % 2, healthy ? "passing" : "critical");
    js_set(depot->instances, id, test_json(text));
}

static struct slice_plan
plan_for(struct depot *depot)
{
    AUTO_JSON json_object *reply = json_object_new_array();
    JS_FOR_EACH_FIELD (instance, depot->instances) {
        js_append(reply, json_object_get(instance.value));
    }
    const char *text = js_dump(reply);
    struct roster roster = {0};
    REQUIRE(roster_read(&roster, text, strlen(text), depot->filtered));
    struct import_request *request = import_request_view.parse(depot->service);
    problems_clear(&depot->problems);
    struct slice_plan plan =
        slice_plan_create(request, &roster, &depot->slices, &depot->taken, &depot->problems);
    import_request_view.destroy(request);
    roster_clear(&roster);
    return plan;
}

/* Makes the writes, and returns them as "+0 =1 -2".  A second plan must have none. */
static const char *
settle(struct depot *depot)
{
    AUTO_SLICE_PLAN struct slice_plan plan = plan_for(depot);
    text_clear(&depot->writes);
    for (const struct slice_write *write = plan.writes;
         plan.n_writes && write < plan.writes + plan.n_writes; write++) {
        text_format(&depot->writes, "%s%c%s", depot->writes.length ? " " : "", "+=-"[write->verb],
                    str_after(write->name, "db.consul-"));
        import_slice_view.destroy(dict_remove(&depot->slices, write->name));
        if (write->verb != SLICE_DELETE) {
            dict_put(&depot->slices, write->name, import_slice_view.parse(write->body));
        }
    }
    AUTO_SLICE_PLAN struct slice_plan again = plan_for(depot);
    CHECK_INT(again.n_writes, 0);
    CHECK_INT(again.n_slices, dict_count(&depot->slices));
    return text_cstr(&depot->writes);
}

static size_t
count_endpoints(const struct depot *depot, bool only_ready)
{
    size_t count = 0;
    DICT_FOR_EACH (entry, &depot->slices) {
        const struct import_slice *slice = entry->value;
        CHECK(slice->n_endpoints > 0 && slice->n_endpoints <= IMPORT_SLICE_ENDPOINTS);
        for (size_t i = 0; i < slice->n_endpoints; i++) {
            count += !only_ready || slice->endpoints[i].ready;
        }
    }
    return count;
}

TEST(a_slice_has_one_family_and_one_port_and_is_the_services)
{
    AUTO_DEPOT struct depot depot = depot_create();
    put(&depot, 0, NULL, 0, false);
    put(&depot, 1, "fd00::1", 5433, true);
    put(&depot, 2, NULL, 6000, false);
    put(&depot, 3, "10.0.0.3", 6000, true);
    put(&depot, 4, "localhost", 6000, true);
    dict_put(&depot.taken, "db.consul-1", NULL);

    AUTO_SLICE_PLAN struct slice_plan plan = plan_for(&depot);
    REQUIRE(plan.n_writes == 3 && depot.problems.count == 1);
    CHECK_JSON(plan.writes[0].body,
               "{'apiVersion':'discovery.k8s.io/v1','kind':'EndpointSlice','addressType':'IPv4',"
               "'metadata':{'name':'db.consul-0','annotations':{'meshlet.io/import':'ledger'},"
               "'labels':{'kubernetes.io/service-name':'db',"
               "'endpointslice.kubernetes.io/managed-by':'meshlet.io'},'ownerReferences':[{"
               "'apiVersion':'v1','kind':'Service','name':'db','uid':'u','controller':true}]},"
               "'ports':[{'name':'sql','protocol':'TCP','port':5433}],'endpoints':[{"
               "'addresses':['10.0.0.1'],'conditions':{'ready':false,'serving':false}}]}");
    CHECK_STR(js_string(plan.writes[1].body, "addressType"), "IPv6");
    CHECK_JSON(js_array(plan.writes[2].body, "endpoints"),
               "[{'addresses':['10.0.0.3'],'conditions':{'ready':true,'serving':true}}]");
    CHECK_HAS(depot.problems.items->message, "\"4\" at \"localhost\"");
    CHECK_STR(settle(&depot), "+0 +2 +3");

    js_set_bool(js_object(depot.service, "spec"), "publishNotReadyAddresses", true);
    CHECK_STR(settle(&depot), "=0");
    js_set_string(js_object(depot.service, "metadata"), "uid", "another");
    CHECK_STR(settle(&depot), "=0 =2 =3");
    js_set_string(js_object(depot.service, "metadata.annotations"), IMPORT_TAG_ANNOTATION, "T1");
    CHECK_STR(settle(&depot), "-0");
}

TEST(one_change_rewrites_one_slice)
{
    AUTO_DEPOT struct depot depot = depot_create();
    for (int i = 0; i < 250; i++) {
        put(&depot, i, NULL, 80, true);
    }
    CHECK_STR(settle(&depot), "+0 +1 +2");
    put(&depot, 150, NULL, 80, false);
    CHECK_STR(settle(&depot), "=1");
    put(&depot, 5, "10.7.7.7", 80, true);
    CHECK_STR(settle(&depot), "=0");
    js_unset(depot.instances, "6");
    CHECK_STR(settle(&depot), "=0");
    put(&depot, 250, NULL, 80, true);
    CHECK_STR(settle(&depot), "=2");

    /* One that changes its port arrives before it leaves, and takes a slice of its own along. */
    put(&depot, 7, NULL, 81, true);
    CHECK_STR(settle(&depot), "+3 =0");
    put(&depot, 7, NULL, 82, true);
    CHECK_STR(settle(&depot), "=3");
}

TEST(a_filtered_reply_removes_nothing)
{
    AUTO_DEPOT struct depot depot = depot_create();
    put(&depot, 0, NULL, 80, true);
    put(&depot, 1, NULL, 80, true);
    put(&depot, 2, NULL, 81, true);
    settle(&depot);
    depot.filtered = true;
    js_unset(depot.instances, "1");
    js_unset(depot.instances, "2");
    put(&depot, 0, NULL, 80, false);
    CHECK_STR(settle(&depot), "=0");
    CHECK(count_endpoints(&depot, false) == 3 && count_endpoints(&depot, true) == 2);
    depot.filtered = false;
    CHECK_STR(settle(&depot), "=0 -1");
}

TEST(a_filtered_reply_still_shows_who_lacks_the_tag)
{
    AUTO_DEPOT struct depot depot = depot_create();
    for (int i = 0; i < 3; i++) {
        put(&depot, i, NULL, 80, true);
    }
    settle(&depot);
    depot.filtered = true;
    js_unset(depot.instances, "2");
    js_set_string(js_object(depot.service, "metadata.annotations"), IMPORT_TAG_ANNOTATION, "t1");
    CHECK_STR(settle(&depot), "=0");
    CHECK_INT(count_endpoints(&depot, false), 2);
}

static void
put_at_node(struct depot *depot, int number, const char *node, int port)
{
    AUTO_FREE char *id = xasprintf("%d", number);
    put(depot, number, node, port, true);
    js_set_string(js_ensure_object(js_field(depot->instances, id), "Node"), "Address", node);
}

TEST(a_hidden_node_may_have_the_address_of_one_in_sight)
{
    AUTO_DEPOT struct depot depot = depot_create();
    put_at_node(&depot, 0, "10.1.0.1", 80);
    put_at_node(&depot, 1, "10.1.0.1", 81);
    CHECK_STR(settle(&depot), "+0 +1");
    depot.filtered = true;
    js_unset(depot.instances, "1");
    CHECK_STR(settle(&depot), "");
}

/* Sets these fields of the Service's spec. */
static void
respecify(struct depot *depot, const char *fields)
{
    AUTO_JSON json_object *changes = test_json(fields);
    JS_FOR_EACH_FIELD (field, changes) {
        js_set(js_object(depot->service, "spec"), field.name, json_object_get(field.value));
    }
}

static size_t
count_serving(const struct depot *depot)
{
    struct import_request *request = import_request_view.parse(depot->service);
    size_t count = 0;
    DICT_FOR_EACH (entry, &depot->slices) {
        count += import_slice_serving(entry->value, request);
    }
    import_request_view.destroy(request);
    return count;
}

TEST(a_family_that_the_service_lacks_is_left_out)
{
    AUTO_DEPOT struct depot depot = depot_create();
    put(&depot, 0, NULL, 80, true);
    put(&depot, 1, "fd00::1", 80, true);
    respecify(&depot, "{'ipFamilies':['IPv6']}");
    CHECK_STR(settle(&depot), "+0");
    REQUIRE(depot.problems.count == 1);
    CHECK_HAS(depot.problems.items->message, "lack IPv4, so these instances are left out: \"0\"");
    respecify(&depot, "{'ipFamilies':['IPv6','IPv4']}");
    CHECK_STR(settle(&depot), "+1");
    CHECK_INT(depot.problems.count, 0);
    respecify(&depot, "{'ipFamilies':['IPv4']}");
    CHECK_STR(settle(&depot), "-0");
    respecify(&depot, "{'clusterIP':'None'}");
    CHECK_STR(settle(&depot), "+0");
}

TEST(only_endpoints_that_clients_would_reach_count_as_ready)
{
    static const struct {
        const char *fields;
        size_t serving;
    } cases[] = {
        {"{}", 2},
        {"{'ipFamilies':['IPv4']}", 1},
        {"{'ports':[{'name':'sql','port':1}]}", 2},
        {"{'ports':[{'name':'renamed','port':5432}]}", 0},
        {"{'ports':[{'name':'sql','port':5432,'protocol':'UDP'}]}", 0},
        {"{'ports':[]}", 0},
        {"{'type':'ExternalName'}", 0},
        {"{'internalTrafficPolicy':'Local'}", 0},
        {"{'internalTrafficPolicy':'Local','clusterIP':'None'}", 2},
        {"{'externalTrafficPolicy':'Local'}", 2},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_DEPOT struct depot depot = depot_create();
        put(&depot, 0, NULL, 80, true);
        put(&depot, 1, "fd00::1", 80, true);
        put(&depot, 2, NULL, 80, false);
        settle(&depot);
        respecify(&depot, cases[i].fields);
        CHECK_INT(count_serving(&depot), cases[i].serving);
    }
}

TEST(after_any_changes_the_slices_have_each_instance_once)
{
    AUTO_DEPOT struct depot depot = depot_create();
    struct rng rng = {1};
    for (int round = 0; round < 40; round++) {
        for (int64_t n = rng_between(&rng, 1, 120); n > 0; n--) {
            int number = (int) rng_between(&rng, 0, 399);
            AUTO_FREE char *id = xasprintf("%d", number);
            if (rng_between(&rng, 0, 3)) {
                put(&depot, number, NULL, 80 + !rng_between(&rng, 0, 9), rng_between(&rng, 0, 1));
            } else {
                js_unset(depot.instances, id);
            }
        }
        settle(&depot);
        size_t count = 0, healthy = 0;
        JS_FOR_EACH_FIELD (instance, depot.instances) {
            count++;
            healthy += js_find(js_array(instance.value, "Checks"), "Status", "passing") != NULL;
        }
        CHECK_INT(count_endpoints(&depot, false), count);
        CHECK_INT(count_endpoints(&depot, true), healthy);
    }
}
