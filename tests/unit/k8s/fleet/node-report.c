#include "k8s/fleet/node-report.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define WELL "'healthy': true, 'synced': true"

/* An agent that is looked at once a second. */
struct paced {
    struct report_pacer pacer;
    json_object *stored;
    int64_t now;
};

static struct paced
start(const char *stored, int64_t age)
{
    struct paced paced = {.stored = stored ? test_json(stored) : NULL, .now = SECONDS(1000)};
    report_pacer_init(&paced.pacer, paced.now, age);
    return paced;
}

/* Returns the number of writes in that time. */
static int
stay(struct paced *paced, int seconds, const char *text)
{
    int writes = 0;
    for (; seconds--; paced->now += SECONDS(1)) {
        AUTO_JSON json_object *status = test_json(text);
        if (report_pacer_due(&paced->pacer, status, paced->stored, paced->now)) {
            report_pacer_wrote(&paced->pacer, paced->now);
            json_object_put(paced->stored);
            paced->stored = STEAL(status);
            writes++;
        }
    }
    return writes;
}

TEST(the_first_report_waits_for_the_sync_and_there_is_no_heartbeat)
{
    struct paced paced = start(NULL, NEVER);
    CHECK_INT(stay(&paced, 3, "{'healthy': true, 'synced': false}"), 0);
    CHECK_INT(stay(&paced, 1, "{" WELL "}"), 1);
    CHECK_INT(stay(&paced, 3600, "{" WELL "}"), 0);
    json_object_put(paced.stored);
}

TEST(a_restart_writes_nothing_and_keeps_the_pace)
{
    struct paced paced = start("{" WELL ", 'changed': 'then', 'counts': {'a': 1}}", SECONDS(20));
    CHECK_INT(stay(&paced, 5, "{'healthy': true, 'synced': false, 'counts': {'a': 0}}"), 0);
    CHECK_INT(stay(&paced, 5, "{" WELL ", 'counts': {'a': 1}}"), 0);
    CHECK_INT(stay(&paced, 30, "{" WELL ", 'counts': {'a': 2}}"), 0);
    CHECK_INT(stay(&paced, 1, "{" WELL ", 'counts': {'a': 2}}"), 1);
    json_object_put(paced.stored);
}

TEST(churn_is_written_once_a_minute)
{
    struct paced paced = start("{" WELL "}", 0);
    int writes = 0;
    for (int i = 0; i <= 600; i++) {
        AUTO_FREE char *status =
            xasprintf("{'healthy': true, 'synced': %s, 'counts': {'a': %d}, 'problemCount': %s}",
                      i % 7 < 3 ? "false" : "true", i, i % 11 == 5 ? "1" : "null");
        writes += stay(&paced, 1, status);
    }
    CHECK(writes == 9 || writes == 10);
    CHECK(js_bool(paced.stored, "synced", false));
    json_object_put(paced.stored);
}

TEST(news_is_written_soon_but_at_most_every_five_seconds)
{
    struct paced paced = start("{" WELL "}", NEVER);
    CHECK_INT(stay(&paced, 2, "{'failing': [{'detail': 'down for 1s'}]}"), 1);
    CHECK_INT(stay(&paced, 4, "{'failing': [{'detail': 'denied for 1s'}]}"), 0);
    CHECK_INT(stay(&paced, 1, "{'failing': [{'detail': 'denied for 1s'}]}"), 1);
    CHECK_INT(stay(&paced, 100, "{'failing': [{'detail': 'denied for 20s'}]}"), 0);
    CHECK_INT(stay(&paced, 2, "{" WELL "}"), 1);
    CHECK_INT(stay(&paced, 12, "{'healthy': true, 'synced': false}"), 1);
    CHECK(!js_bool(paced.stored, "synced", true));
    json_object_put(paced.stored);
}

TEST(a_report_is_bounded_and_shows_each_reason)
{
    AUTO_JSON json_object *agent = test_json(
        "{'components': [{'name': 'redis', 'state': 'ok'}, {'name': 'consul', 'state': 'failing', "
        "'detail': 'refused'}], 'problems': []}");
    AUTO_TEXT struct text message = {0};
    text_putc(&message, 'x');
    for (int i = 0; i < 1000; i++) {
        text_puts(&message, "\u00e9");
    }
    for (int i = 0; i < 500; i++) {
        json_object *problem = js_append_object(js_array(agent, "problems"));
        js_set_format(problem, "object", "Pod/a/%d", i);
        js_set_string(problem, "reason", i == 499 ? "Rare" : "Common");
        js_set_string(problem, "message", message.data);
    }
    AUTO_JSON json_object *leases = test_json("[{'name': 'a', 'held': true}, {'name': 'b'}]");
    AUTO_JSON json_object *status = node_report_compose(agent, leases);

    CHECK_JSON(js_get(status, "failing"), "[{'name': 'consul', 'detail': 'refused'}]");
    CHECK_JSON(js_get(status, "leases"), "['a']");
    CHECK_INT(js_int(status, "problemCount", 0), 500);
    CHECK_INT(js_length(js_array(status, "problems")), 20);
    json_object *second = js_at(js_array(status, "problems"), 1);
    CHECK_STR(js_string(second, "reason"), "Rare");
    CHECK(str_ends(js_string(second, "message"), "\u00e9..."));
    CHECK(strlen(js_dump(status)) < 16384);
}
