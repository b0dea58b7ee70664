#include "consul/sync/consul-k8s-lease.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

int64_t
consul_k8s_lease_lapses(json_object *lease)
{
    int64_t renewed;
    if (!scalar_time(js_string(lease, "spec.renewTime"), &renewed) &&
        !scalar_time(js_string(lease, "spec.acquireTime"), &renewed)) {
        return 0;
    }
    int64_t duration = js_int(lease, "spec.leaseDurationSeconds", 0);
    return renewed + SECONDS(MAX(0, MIN(duration, INT32_MAX))) + CONSUL_K8S_LEASE_GRACE;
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
    lease->lapses = consul_k8s_lease_lapses(object);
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
consul_k8s_lease_find(const struct dict *leases, int64_t wall)
{
    const struct consul_k8s_lease *found = NULL;
    DICT_FOR_EACH (entry, leases) {
        const struct consul_k8s_lease *lease = entry->value;
        if (lease->lapses > wall && (!found || str_cmp(lease->meta.key, found->meta.key) < 0)) {
            found = lease;
        }
    }
    return found;
}
