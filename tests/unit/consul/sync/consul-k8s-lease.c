#include "consul/sync/consul-k8s-lease.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "tests/unit/harness.h"

#define AT_100 "'1970-01-01T00:01:40.000000Z'"

static int64_t
lapses(const char *spec)
{
    AUTO_FREE char *text = xasprintf("{'spec': %s}", spec);
    AUTO_JSON json_object *object = test_json(text);
    struct consul_k8s_lease *lease = consul_k8s_lease_view.parse(object);
    struct dict sightings = {0};
    int64_t result = consul_k8s_lease_lapses(lease, &sightings, SECONDS(100));
    dict_clear(&sightings, free);
    consul_k8s_lease_view.destroy(lease);
    return result;
}

TEST(a_lease_counts_until_ten_seconds_after_it_runs_out)
{
    CHECK_INT(lapses("{'renewTime': " AT_100 ", 'leaseDurationSeconds': 15}"), SECONDS(125));
    CHECK_INT(lapses("{'acquireTime': " AT_100 ", 'leaseDurationSeconds': 15}"), SECONDS(125));
    CHECK_INT(lapses("{'renewTime': " AT_100 "}"), SECONDS(110));
    CHECK_INT(lapses("{'renewTime': " AT_100 ", 'leaseDurationSeconds': -5}"), SECONDS(110));
    CHECK_INT(lapses("{'renewTime': " AT_100 ", 'leaseDurationSeconds': 9223372036854775807}"),
              SECONDS(110) + SECONDS(60));
    CHECK_INT(lapses("{'renewTime': 'soon', 'leaseDurationSeconds': 15}"), 0);
    CHECK_INT(lapses("{}"), 0);
}

static void
add(struct dict *leases, const char *ns, int duration)
{
    AUTO_FREE char *text = xasprintf("{'metadata': {'namespace': '%s', 'name': 'lock'}, 'spec': "
                                     "{'renewTime': " AT_100 ", 'leaseDurationSeconds': %d}}",
                                     ns, duration);
    AUTO_JSON json_object *object = test_json(text);
    struct consul_k8s_lease *lease = consul_k8s_lease_view.parse(object);
    dict_put(leases, lease->meta.key, lease);
}

TEST(any_namespace_will_do)
{
    struct dict leases = {0}, seen = {0};
    CHECK(!consul_k8s_lease_find(&leases, &seen, 0));
    add(&leases, "tenant", 60);
    add(&leases, "consul", 15);
    CHECK(consul_k8s_lease_find(&leases, &seen, SECONDS(125) - 1) ==
          dict_get(&leases, "consul/lock"));
    CHECK(consul_k8s_lease_find(&leases, &seen, SECONDS(125)) == dict_get(&leases, "tenant/lock"));
    CHECK(!consul_k8s_lease_find(&leases, &seen, SECONDS(170)));
    dict_clear(&leases, consul_k8s_lease_view.destroy);
    dict_clear(&seen, free);
}

TEST(a_renewal_in_the_future_counts_from_when_it_is_first_seen)
{
    struct dict leases = {0}, seen = {0};
    add(&leases, "tenant", 15);
    CHECK(consul_k8s_lease_find(&leases, &seen, SECONDS(1)) != NULL);
    CHECK(consul_k8s_lease_find(&leases, &seen, SECONDS(26) - 1) != NULL);
    CHECK(!consul_k8s_lease_find(&leases, &seen, SECONDS(26)));
    dict_clear(&leases, consul_k8s_lease_view.destroy);
    dict_clear(&seen, free);
}
