/* A subset's filter, which picks a namespace's pods by patterns for their names.  Instances carry
 * no labels, and a Rollout's hash would not do: instances that consul-k8s has registered lack it.
 */
#pragma once

#include "k8s/util/dict.h"

/* The caller frees what these return. */

/* The pattern for just this pod, and the one for it and the other pods of its ReplicaSet. */
char *pod_filter_exact(const char *pod);
char *pod_filter_siblings(const char *pod);

/* 'patterns' is a set. */
char *pod_filter_format(const char *ns, const struct dict *patterns);

/* Returns NULL unless the filter starts as one of these does. */
char *pod_filter_namespace(const char *filter);

/* Adds the filter's patterns to a set; none unless it is one that was made for this namespace. */
void pod_filter_parse(const char *filter, const char *ns, struct dict *patterns);

/* The key in 'patterns' that takes the pod, or NULL.  The set owns it. */
const char *pod_filter_find(const struct dict *patterns, const char *pod);
