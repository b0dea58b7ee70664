#include "consul/sync/consul-k8s-lease.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

int64_t
rival_lapses(json_object *lease)
{
    int64_t renewed;
    if (!scalar_time(js_string(lease, "spec.renewTime"), &renewed) &&
        !scalar_time(js_string(lease, "spec.acquireTime"), &renewed)) {
        return 0;
    }
    int64_t duration = js_int(lease, "spec.leaseDurationSeconds", 0);
    return renewed + SECONDS(MAX(0, MIN(duration, INT32_MAX))) + RIVAL_GRACE;
}

static bool
keep_nothing(const char *key UNUSED, const char *value UNUSED)
{
    return false;
}

static void *
lease_parse(json_object *object)
{
    struct rival_lease *lease = xcalloc(1, sizeof *lease);
    meta_parse(&lease->meta, object, keep_nothing, keep_nothing);
    lease->lapses = rival_lapses(object);
    return lease;
}

static void
lease_destroy(void *view)
{
    struct rival_lease *lease = view;
    if (lease) {
        meta_clear(&lease->meta);
        free(lease);
    }
}

const struct view_class rival_lease_view = {lease_parse, lease_destroy};

const struct rival_lease *
rival_find(const struct dict *leases, int64_t wall)
{
    const struct rival_lease *found = NULL;
    DICT_FOR_EACH (entry, leases) {
        const struct rival_lease *lease = entry->value;
        if (lease->lapses > wall && (!found || str_cmp(lease->meta.key, found->meta.key) < 0)) {
            found = lease;
        }
    }
    return found;
}
