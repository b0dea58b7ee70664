#include "k8s/objects/workload.h"

#include <string.h>

#include "k8s/util/text.h"

char *
workload_rollout(const struct pod *pod)
{
    const char *hash = strmap_get(&pod->meta.labels, ROLLOUT_HASH_LABEL);
    if (str_empty(hash) || !pod->replica_set || !str_ends(pod->replica_set, hash)) {
        return NULL;
    }
    size_t length = strlen(pod->replica_set) - strlen(hash);
    return length > 1 && pod->replica_set[length - 1] == '-'
               ? xmemdup0(pod->replica_set, length - 1)
               : NULL;
}

const char *
workload_identity(const struct strmap *labels, const struct strmap *annotations,
                  const char *identity_key)
{
    return str_or(strmap_get(labels, identity_key),
                  str_or(strmap_get(annotations, identity_key), NULL));
}

const char *
workload_env(const struct strmap *labels, const struct strmap *annotations, const char *env_key,
             const char *ns)
{
    const char *dash = ns ? strrchr(ns, '-') : NULL;
    const char *choices[] = {strmap_get(annotations, env_key), strmap_get(labels, env_key),
                             strmap_get(labels, "env"), dash ? dash + 1 : NULL};
    for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
        if (!str_empty(choices[i])) {
            return choices[i];
        }
    }
    return "default";
}
