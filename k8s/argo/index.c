#include "k8s/argo/index.h"

#include "k8s/objects/scope.h"
#include "k8s/objects/workload.h"
#include "k8s/util/text.h"

#define IGNORE_LABEL "admiral-ignore"
#define IGNORE_ANNOTATION "admiral.io/ignore"
#define SIDECAR_KEY "sidecar.istio.io/inject"

char *
index_rollout_of(const struct pod *pod)
{
    return pod && !pod->finished ? workload_rollout(pod) : NULL;
}

const struct pod *
index_pod(const struct node_cache *cache, const char *ns, const char *name, const char *node)
{
    const struct pod *newest = NULL;
    DICT_FOR_EACH (entry, node_cache_pods_in(cache, ns)) {
        const struct pod *pod = entry->value;
        AUTO_FREE char *owner = index_rollout_of(pod);
        if (owner && str_eq(owner, name) && (str_empty(node) || str_eq(pod->node, node)) &&
            (!newest || meta_compare_age(&newest->meta, &pod->meta) < 0)) {
            newest = pod;
        }
    }
    return newest;
}

static bool
says_true(const struct strmap *map, const char *key)
{
    return str_eq(strmap_get(map, key), "true");
}

static const char *
why_ignored(const struct rollout *rollout, const struct node_cache *cache,
            const struct rollout_options *options)
{
    const char *ns = rollout->meta.ns;
    const struct namespace_info *info = node_cache_namespace(cache, ns);
    if (namespace_scope(ns, options->allow_namespaces, options->deny_namespaces) != SCOPE_IN) {
        return "its namespace is out of scope";
    }
    if (info && says_true(&info->meta.annotations, IGNORE_ANNOTATION)) {
        return "its Namespace has the annotation " IGNORE_ANNOTATION "=true";
    }
    if (says_true(&rollout->meta.annotations, IGNORE_ANNOTATION)) {
        return "it has the annotation " IGNORE_ANNOTATION "=true";
    }
    return NULL;
}

struct index_entry
index_lookup(const struct rollout *rollout, const struct node_cache *cache,
             const struct rollout_options *options)
{
    const struct meta *meta = &rollout->meta;
    const struct pod *pod =
        rollout->workload_ref ? index_pod(cache, meta->ns, meta->name, NULL) : NULL;
    const struct strmap *labels = pod ? &pod->meta.labels : &rollout->template_labels;
    const struct strmap *annotations =
        pod ? &pod->meta.annotations : &rollout->template_annotations;
    bool template_known = pod || !rollout->workload_ref;

    struct index_entry entry = {
        .ignored = why_ignored(rollout, cache, options),
        .identity = workload_identity(labels, annotations, options->identity_key),
        .env = workload_env(labels, annotations, options->env_key, meta->ns),
    };
    if (!entry.ignored && says_true(labels, IGNORE_LABEL)) {
        entry.ignored = "its pods have the label " IGNORE_LABEL "=true";
    }

    /* As in Istio, the label beats the annotation. */
    bool injected = says_true(strmap_get(labels, SIDECAR_KEY) ? labels : annotations, SIDECAR_KEY);
    if (!entry.ignored && options->require_sidecar && template_known && !injected) {
        entry.ignored = "rollouts.require_sidecar is set, and its pods lack the "
                        "label or annotation " SIDECAR_KEY "=true";
    }
    return entry;
}

bool
index_service_matches(const struct rollout *rollout, const struct service *service)
{
    bool matched = false;
    for (size_t i = 0; i < service->selector.count; i++) {
        const struct strpair *pair = &service->selector.pairs[i];
        if (!str_eq(pair->key, ROLLOUT_HASH_LABEL)) {
            const char *value = strmap_get(&rollout->match_labels, pair->key);
            if (!value || !str_eq(value, pair->value)) {
                return false;
            }
            matched = true;
        }
    }
    return matched;
}

void
index_services(const struct rollout *rollout, const struct node_cache *cache, struct strlist *names)
{
    DICT_FOR_EACH (entry, node_cache_services_in(cache, rollout->meta.ns)) {
        const struct service *service = entry->value;
        if (index_service_matches(rollout, service)) {
            strlist_add(names, service->meta.name);
        }
    }
    strlist_sort(names);
}
