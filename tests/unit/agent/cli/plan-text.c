#include <string.h>

#include "agent/cli/plan.h"
#include "k8s/json/js.h"
#include "tests/unit/harness.h"

#define ROUTES(http)                                                                               \
    "{'kind': 'VirtualService', 'apiVersion': 'networking.istio.io/v1',"                           \
    " 'metadata': {'namespace': 'shop', 'name': 'web'}, 'spec': {'http': [" http "]}}"

static void
check_rendered(const char *before, const char *after, const char *entry, const char *want)
{
    AUTO_JSON json_object *input = test_json(before);
    AUTO_MANIFESTS struct manifests manifests = {0};
    const char *text = js_dump(input);
    CHECK(!manifests_add(&manifests, "test", text, strlen(text)));

    AUTO_JSON json_object *objects = test_json(after);
    AUTO_JSON json_object *entries = test_json(entry);
    struct plan plan = {.manifests = &manifests, .objects = objects, .config_entries = entries};
    AUTO_TEXT struct text page = {0};
    plan_render(&page, &(struct terminal){0}, &plan);
    CHECK_STR(page.data, want);
}

TEST(an_added_or_removed_route_does_not_shift_the_others)
{
    check_rendered(ROUTES("{'name': 'old'}, {'name': 'main', 'route': [{'weight': 100}]}"),
                   "[" ROUTES("{'name': 'a'}, {'name': 'b'},"
                              "{'name': 'main', 'route': [{'weight': 80}, {'weight': 20}]}") "]",
                   "[]",
                   "change VirtualService/shop/web\n"
                   "  + spec.http[a]: {\"name\":\"a\"}\n"
                   "  + spec.http[b]: {\"name\":\"b\"}\n"
                   "  - spec.http[old]\n"
                   "  ~ spec.http[main].route[0].weight: 100 -> 80\n"
                   "  + spec.http[main].route[1]: {\"weight\":20}\n\n"
                   "0 registrations, 0 config entries, 1 changed object, 0 problems\n");
}

TEST(a_config_entry_is_an_outline)
{
    check_rendered("[]", "[]",
                   "[{'Kind': 'service-router', 'Name': 'web', 'Meta': {'a': 'b'}, 'Routes': ["
                   " {'Match': {'HTTP': {'PathPrefix': '/checkout/'}},"
                   "  'Destination': {'Service': 'checkout'}}]}]",
                   "write service-router/web\n"
                   "  Routes:\n"
                   "    1.\n"
                   "      Match: {\"HTTP\":{\"PathPrefix\":\"/checkout/\"}}\n"
                   "      Destination: {\"Service\":\"checkout\"}\n\n"
                   "0 registrations, 1 config entry, 0 changed objects, 0 problems\n");
}
