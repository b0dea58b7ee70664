#include "consul/sync/consul-k8s-lease.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define LONGEST_DURATION 60 /* Seconds.  consul-k8s asks for 15. */

struct lease_sighting {
    int64_t renewed, seen;
};

int64_t
consul_k8s_lease_lapses(const struct consul_k8s_lease *lease, struct dict *sightings, int64_t wall)
{
    struct lease_sighting *sighting = dict_get(sightings, lease->meta.key);
    if (!sighting || sighting->renewed != lease->renewed) {
        sighting = xmalloc(sizeof *sighting);
        *sighting = (struct lease_sighting){lease->renewed, wall};
        free(dict_put(sightings, lease->meta.key, sighting));
    }
    int64_t start = MIN(lease->renewed, sighting->seen);
    return lease->renewed ? start + lease->duration + CONSUL_K8S_LEASE_GRACE : 0;
}

static bool
keep_nothing(const char *key UNUSED, const char *value UNUSED)
{
    return false;
}

static void *
lease_parse(json_object *object)
{
    struct consul_k8s_lease *lease = xcalloc(1, sizeof *lease);
    meta_parse(&lease->meta, object, keep_nothing, keep_nothing);
    if (!scalar_time(js_string(object, "spec.renewTime"), &lease->renewed)) {
        scalar_time(js_string(object, "spec.acquireTime"), &lease->renewed);
    }
    int64_t duration = js_int(object, "spec.leaseDurationSeconds", 0);
    lease->duration = SECONDS(MAX(0, MIN(duration, LONGEST_DURATION)));
    return lease;
}

static void
lease_destroy(void *view)
{
    struct consul_k8s_lease *lease = view;
    if (lease) {
        meta_clear(&lease->meta);
        free(lease);
    }
}

const struct view_class consul_k8s_lease_view = {lease_parse, lease_destroy};

const struct consul_k8s_lease *
consul_k8s_lease_find(const struct dict *leases, struct dict *sightings, int64_t wall)
{
    const struct consul_k8s_lease *found = NULL;
    DICT_FOR_EACH (entry, leases) {
        const struct consul_k8s_lease *lease = entry->value;
        if (consul_k8s_lease_lapses(lease, sightings, wall) > wall &&
            (!found || str_cmp(lease->meta.key, found->meta.key) < 0)) {
            found = lease;
        }
    }
    return found;
}
