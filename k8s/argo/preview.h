/* What an agent would write for the Rollouts among some manifests: that part of "meshlet plan". */
#pragma once

#include "k8s/argo/index.h"
#include "k8s/argo/routing.h"

/* 'manifests' is an array of objects of any kinds; of two with one name, the later counts.  Appends
 * to the array 'objects' each of the back end's that would change, whole.  A
 * guarded Rollout is taken as driven.  Unless 'node' is empty, only Rollouts with a pod on it
 * count.  'notes' gets a sentence for each Rollout that has no problem. */
void preview_rollouts(const struct routing_backend *, json_object *manifests,
                      const struct node_cache *, const struct rollout_options *, const char *node,
                      json_object *objects, struct strlist *notes, struct problems *);
