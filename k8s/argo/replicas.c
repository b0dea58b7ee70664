#include "k8s/argo/replicas.h"

#include <stdlib.h>

#include "k8s/objects/workload.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

static int64_t
count(json_object *object, const char *path, int64_t if_absent)
{
    return MAX(0, MIN(js_int(object, path, if_absent), INT32_MAX));
}

static void *
parse_view(json_object *object)
{
    struct replica_set *set = xcalloc(1, sizeof *set);
    set->ns = xstrdup_or_null(js_string(object, "metadata.namespace"));
    set->hash = xstrdup_or_null(js_string(object, "metadata.labels." ROLLOUT_HASH_LABEL));
    set->wanted = count(object, "spec.replicas", 1);
    set->present = count(object, "status.replicas", 0);
    set->available = count(object, "status.availableReplicas", 0);
    scalar_time(js_string(object, "metadata.creationTimestamp"), &set->created);
    JS_FOR_EACH (owner, js_array(object, "metadata.ownerReferences")) {
        if (js_bool(owner, "controller", false) && js_is(owner, "kind", "Rollout")) {
            set->owner = xstrdup_or_null(js_string(owner, "name"));
            set->owner_uid = xstrdup_or_null(js_string(owner, "uid"));
            break;
        }
    }
    return set;
}

static void
destroy_view(void *view)
{
    struct replica_set *set = view;
    if (set) {
        free(set->ns);
        free(set->hash);
        free(set->owner);
        free(set->owner_uid);
        free(set);
    }
}

const struct view_class replica_set_view = {parse_view, destroy_view};

static bool
is_owned_by(const struct replica_set *set, const struct meta *rollout)
{
    /* Hand-written manifests have no UIDs. */
    return str_eq(set->ns, rollout->ns) && str_eq(set->owner, rollout->name) &&
           (str_empty(set->owner_uid) || str_empty(rollout->uid) ||
            str_eq(set->owner_uid, rollout->uid));
}

const struct replica_set *
replica_set_find(const struct dict *sets, const struct rollout *rollout, const char *hash)
{
    if (!sets) {
        return NULL;
    }
    DICT_FOR_EACH (entry, sets) {
        const struct replica_set *set = entry->value;
        if (!str_empty(hash) && str_eq(set->hash, hash) && is_owned_by(set, &rollout->meta)) {
            return set;
        }
    }
    return NULL;
}

bool
replica_set_others_run(const struct dict *sets, const struct rollout *rollout, const char *hash)
{
    if (!sets) {
        return false;
    }
    DICT_FOR_EACH (entry, sets) {
        const struct replica_set *set = entry->value;
        if ((set->available || set->wanted) && !str_eq(set->hash, hash) &&
            is_owned_by(set, &rollout->meta)) {
            return true;
        }
    }
    return false;
}

char *
replica_set_selector(const struct rollout *rollout)
{
    struct text selector = {0};
    text_puts(&selector, ROLLOUT_HASH_LABEL);
    for (size_t i = 0; i < rollout->match_labels.count; i++) {
        const struct strpair *pair = &rollout->match_labels.pairs[i];
        if (!str_eq(pair->key, ROLLOUT_HASH_LABEL)) {
            text_format(&selector, ",%s=%s", pair->key, pair->value);
        }
    }
    return text_steal(&selector);
}
