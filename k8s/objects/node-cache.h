/* What one node knows of the cluster, indexed so that a lookup costs the same however much there
 * is: its pods, the Services of their namespaces, hand-made EndpointSlices, and Namespaces. */
#pragma once

#include "k8s/objects/view.h"
#include "k8s/util/dict.h"

struct node_cache *node_cache_create(void);
void node_cache_destroy(struct node_cache *);

/* Each replaces 'old' with 'now'; either may be NULL.  The views stay the caller's, and must live
 * until they are replaced. */
void node_cache_set_pod(struct node_cache *, const struct pod *old, const struct pod *now);
void node_cache_set_service(struct node_cache *, const struct service *old,
                            const struct service *now);
void node_cache_set_slice(struct node_cache *, const struct slice *old, const struct slice *now);
void node_cache_set_namespace(struct node_cache *, const struct namespace_info *old,
                              const struct namespace_info *now);

/* For manifests and tests: parses a Pod, Service, EndpointSlice or Namespace into a view that the
 * cluster owns, replacing any of the same name.  Returns false for other kinds. */
bool node_cache_load(struct node_cache *, json_object *);

const struct pod *node_cache_pod(const struct node_cache *, const char *key);
const struct service *node_cache_service(const struct node_cache *, const char *ns,
                                         const char *name);
const struct namespace_info *node_cache_namespace(const struct node_cache *, const char *name);

/* All pods, by key. */
const struct dict *node_cache_pods(const struct node_cache *);

/* All pods, oldest first, then a NULL.  The caller frees the array. */
const struct pod **node_cache_pods_by_age(const struct node_cache *);

/* One namespace's pods or Services, by name.  Never NULL. */
const struct dict *node_cache_pods_in(const struct node_cache *, const char *ns);
const struct dict *node_cache_services_in(const struct node_cache *, const char *ns);

struct slice_list {
    const struct slice **items;
    size_t count;
};

/* The slices that have an entry for a pod of this name, in no order.  The cache owns the array. */
struct slice_list node_cache_slices_naming(const struct node_cache *, const struct pod *);

/* Adds to 'found', by name, each Service whose non-empty selector matches the pod. */
void node_cache_services_selecting(const struct node_cache *, const struct pod *,
                                   struct dict *found);
