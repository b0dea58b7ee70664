#include "consul/entries/owner.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"

const char *
entry_kind_name(enum entry_kind kind)
{
    static const char *const names[N_ENTRY_KINDS] = {
        [ENTRY_PROXY_DEFAULTS] = "proxy-defaults", [ENTRY_DEFAULTS] = "service-defaults",
        [ENTRY_SPLITTER] = "service-splitter",     [ENTRY_ROUTER] = "service-router",
        [ENTRY_GATEWAY] = "ingress-gateway",
    };
    return names[kind];
}

bool
entry_is_ours(json_object *entry, const char *cluster)
{
    return !str_empty(cluster) && js_is(entry, "Meta.managed-by", "meshlet") &&
           js_is(entry, "Meta.meshlet-cluster", cluster);
}

void
entry_set_owner(json_object *entry, const char *cluster)
{
    json_object *meta = js_ensure_object(entry, "Meta");
    js_set_string(meta, "managed-by", "meshlet");
    js_set_string(meta, "meshlet-cluster", cluster);
}
