#include "consul/entries/owner.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"

const char *
entry_kind_name(enum entry_kind kind)
{
    static const char *const names[N_ENTRY_KINDS] = {
        [ENTRY_PROXY_DEFAULTS] = "proxy-defaults", [ENTRY_DEFAULTS] = "service-defaults",
        [ENTRY_SPLITTER] = "service-splitter",     [ENTRY_ROUTER] = "service-router",
        [ENTRY_GATEWAY] = "ingress-gateway",       [ENTRY_TERMINATING] = "terminating-gateway",
        [ENTRY_RESOLVER] = "service-resolver",
    };
    return names[kind];
}

bool
entry_is_ours(json_object *entry, const struct entry_owner *owner)
{
    return !str_empty(owner->cluster) && js_is(entry, "Meta.managed-by", owner->manager) &&
           js_is(entry, "Meta.meshlet-cluster", owner->cluster);
}

void
entry_set_owner(json_object *entry, const struct entry_owner *owner)
{
    json_object *meta = js_ensure_object(entry, "Meta");
    js_set_string(meta, "managed-by", owner->manager);
    js_set_string(meta, "meshlet-cluster", owner->cluster);
}
