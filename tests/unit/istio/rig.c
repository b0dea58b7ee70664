#include "tests/unit/istio/rig.h"

#include <stdio.h>

#include "k8s/objects/workload.h"

json_object *
rig_put(struct rig *rig, const char *kind, const char *ns, const char *name, const char *spec)
{
    AUTO_FREE char *text = xasprintf("{'metadata': {}, 'spec': %s}", spec);
    AUTO_FREE char *key = target_key(kind, ns, name);
    json_object_put(dict_put(&rig->objects, key, test_json(text)));
    return rig_get(rig, key);
}

json_object *
rig_vs(struct rig *rig, const char *spec)
{
    return rig_put(rig, KIND_VIRTUAL_SERVICE, "shop", "vs", spec);
}

struct rig
rig_create(void)
{
    struct rig rig = rig_start(&istio_backend);
    rig_vs(&rig, "{'http': [" MAIN_100_0 "]}");
    return rig;
}

void
rig_use_subsets(struct rig *rig, const char *stable_hash, const char *canary_hash, int weight)
{
    rig_istio(rig, "{'destinationRule': {'name': 'dr', 'stableSubsetName': 's',"
                   " 'canarySubsetName': 'c'}}");
    json_object *rule = rig_put(rig, KIND_DESTINATION_RULE, "shop", "dr",
                                "{'host': 'web', 'subsets': [{'name': 's'}, {'name': 'c'}]}");
    JS_FOR_EACH (subset, js_array(rule, "spec.subsets")) {
        const char *hash = subset_index ? canary_hash : stable_hash;
        if (hash) {
            js_set_string(js_ensure_object(subset, "labels"), ROLLOUT_HASH_LABEL, hash);
        }
    }
    AUTO_FREE char *spec =
        xasprintf("{'http': [{'name': 'main', 'route': ["
                  "{'destination': {'host': 'web', 'subset': 's'}, 'weight': %d},"
                  "{'destination': {'host': 'web', 'subset': 'c'}, 'weight': %d}]}]}",
                  100 - weight, weight);
    rig_vs(rig, spec);
}

const char *
rig_names(const struct rig *rig)
{
    static char text[256];
    AUTO_STRLIST struct strlist names = {0};
    JS_FOR_EACH (route, js_array(rig_get(rig, "VirtualService shop/vs"), "spec.http")) {
        strlist_add(&names, str_or(js_string(route, "name"), "-"));
    }
    AUTO_FREE char *joined = strlist_join(&names, ",");
    snprintf(text, sizeof text, "%s", joined);
    return text;
}
