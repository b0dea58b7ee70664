/* The log, health, the board and metrics. */
#include "agent/runtime/health.h"
#include "agent/runtime/log.h"
#include "agent/runtime/metrics.h"
#include "agent/runtime/problem-set.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

TEST(a_message_is_one_line_in_both_formats)
{
    const char *message = "a\nb \"c\" \033[2J";
    AUTO_FREE char *text = log_format_line(LOG_FORMAT_TEXT, 86400007, LOG_LEVEL_WARN, message);
    CHECK_STR(text, "1970-01-02T00:00:00.007Z WARN a\\nb \"c\" \\x1b[2J\n");

    AUTO_FREE char *json = log_format_line(LOG_FORMAT_JSON, 86400007, LOG_LEVEL_WARN, message);
    CHECK_STR(json, "{\"time\":\"1970-01-02T00:00:00.007Z\",\"level\":\"warn\","
                    "\"message\":\"a\\\\nb \\\"c\\\" \\\\x1b[2J\"}\n");
}

static int
admitted(struct log_site *site, int64_t now, int lines)
{
    int count = 0;
    while (lines--) {
        count += log_site_admits(site, now);
    }
    return count;
}

TEST(a_call_site_has_a_burst_and_then_a_rate)
{
    struct log_site site = {0};
    CHECK_INT(admitted(&site, 10000, 600), 500);
    CHECK_INT(site.dropped, 100);
    CHECK_INT(admitted(&site, 11000, 600), 5);
    CHECK_INT(admitted(&site, 9000000, 600), 500);
}

TEST(only_failing_is_unhealthy_and_the_last_error_stays)
{
    log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
    struct health *health = health_create();
    struct component *consul = health_add(health, "consul");
    component_set(health_add(health, "routes"), COMPONENT_STANDBY, "node-b has it");
    CHECK(health_is_good(health));
    component_set(consul, COMPONENT_FAILING, "refused");
    CHECK(!health_is_good(health));
    component_set(consul, COMPONENT_OK, "back");
    CHECK(health_is_good(health));

    AUTO_JSON json_object *all = health_to_json(health);
    CHECK_STR(js_string(js_at(all, 0), "last_error"), "refused");
    CHECK_HAS(js_string(js_at(all, 0), "last_success"), "Z");
    CHECK_JSON(js_at(all, 1),
               "{'name': 'routes', 'state': 'standby', 'detail': 'node-b has it',"
               " 'last_success': null, 'last_error': null, 'last_error_time': null}");
    health_destroy(health);
}

static void
count_new(void *count, const void *problem UNUSED)
{
    ++*(int *) count;
}

TEST(a_problem_is_new_once_however_often_it_is_filed)
{
    log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
    struct problem_set *problem_set = problem_set_create();
    struct hook hook;
    int raised = 0;
    hook_add(&hook, problem_set_hooks(problem_set), count_new, &raised);

    AUTO_PROBLEMS struct problems problems = {0};
    problems_file(&problems, (struct object_ref){"v1", "Service", "shop", "web", "1"},
                  REASON_FORBIDDEN, "why");
    problem_set_set(problem_set, "services", "shop/web-0", &problems);
    problem_set_set(problem_set, "services", "shop/web-0", &problems);
    problem_set_set(problem_set, "services", "shop/web-1", &problems);
    problem_set_set(problem_set, "routes", "shop/web-0", &problems);
    CHECK_INT(raised, 1);

    AUTO_PROBLEMS struct problems all = {0};
    problem_set_collect(problem_set, &all);
    CHECK_INT(all.count, 1);

    problem_set_clear(problem_set, "services");
    CHECK(!problem_set_get(problem_set, "services", "shop/web-1"));
    CHECK(problem_set_has(problem_set, problems.items));
    problem_set_set(problem_set, "routes", "shop/web-0", NULL);
    CHECK(!problem_set_has(problem_set, problems.items));
    problem_set_set(problem_set, "services", "shop/web-0", &problems);
    CHECK_INT(raised, 2);

    hook_remove(&hook);
    problem_set_destroy(problem_set);
}

TEST(buckets_accumulate_and_labels_are_escaped)
{
    struct metrics *metrics = metrics_create();
    metrics_observe_latency(metrics, "services", 2000);
    metrics_observe_latency(metrics, "services", 100000000);
    metrics_count_write(metrics, TARGET_CONSUL, true);
    metrics_count_write(metrics, TARGET_CONSUL, false);

    AUTO_TEXT struct text out = {0};
    metrics_render(metrics, &out);
    metrics_put_sample(&out, "odd", 1.5, "label", "a\"b\n", NULL);
    CHECK_HAS(out.data, "_bucket{component=\"services\",le=\"0.001\"} 0\n");
    CHECK_HAS(out.data, "_bucket{component=\"services\",le=\"60\"} 1\n");
    CHECK_HAS(out.data, "_bucket{component=\"services\",le=\"+Inf\"} 2\n");
    CHECK_HAS(out.data, "_sum{component=\"services\"} 100.002\n");
    CHECK_HAS(out.data, "meshlet_writes_total{target=\"consul\"} 2\n");
    CHECK_HAS(out.data, "meshlet_write_errors_total{target=\"consul\"} 1\n");
    CHECK_HAS(out.data, "odd{label=\"a\\\"b\\\\n\"} 1.5\n");
    metrics_destroy(metrics);
}
