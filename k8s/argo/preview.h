/* What an agent would write for the Rollouts among some manifests: that part of "meshlet plan". */
#pragma once

#include "k8s/argo/index.h"
#include "k8s/argo/routing.h"

/* A back end whose writes are no Kubernetes objects.  It hears of each Rollout that is routed, and
 * may write only if 'writes' is set.  It returns what it has decided, for the caller to clear. */
struct preview_hook {
    struct routing (*route)(void *aux, const struct routing_inputs *, bool writes);
    void *aux;
};

/* 'hook' may be NULL.  'manifests' is an array of objects of any kinds; of two with one name, the
 * later counts.  Appends to the array 'objects' each of the back end's that would change, whole.  A
 * guarded Rollout is taken as driven.  Unless 'node' is empty, only Rollouts with a pod on it
 * count.  'notes' gets a sentence for each Rollout that has no problem. */
void preview_rollouts(const struct routing_backend *, const struct preview_hook *hook,
                      json_object *manifests, const struct node_cache *,
                      const struct rollout_options *, const char *node, json_object *objects,
                      struct strlist *notes, struct problems *);
