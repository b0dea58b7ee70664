/* What a pod, or a pod template, says about the workload that it belongs to. */
#pragma once

#include "k8s/objects/view.h"

#define ROLLOUT_HASH_LABEL "rollouts-pod-template-hash"

/* The name of the Argo Rollout that owns the pod, which the caller frees, or NULL. */
char *workload_rollout(const struct pod *);

/* Admiral's identity, or NULL, and environment.  The results are borrowed from the arguments. */
const char *workload_identity(const struct strmap *labels, const struct strmap *annotations,
                              const char *identity_key);
const char *workload_env(const struct strmap *labels, const struct strmap *annotations,
                         const char *env_key, const char *ns);
