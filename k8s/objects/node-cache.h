/* What one node knows of the cluster, indexed so that a lookup costs the same however much there
 * is: its pods, the Services of their namespaces, hand-made EndpointSlices, and Namespaces. */
#pragma once

#include "k8s/objects/view.h"
#include "k8s/util/dict.h"

struct cluster *cluster_create(void);
void cluster_destroy(struct cluster *);

/* Each replaces 'old' with 'now'; either may be NULL.  The views stay the caller's, and must live
 * until they are replaced. */
void cluster_set_pod(struct cluster *, const struct pod *old, const struct pod *now);
void cluster_set_service(struct cluster *, const struct service *old, const struct service *now);
void cluster_set_slice(struct cluster *, const struct slice *old, const struct slice *now);
void cluster_set_namespace(struct cluster *, const struct namespace_info *old,
                           const struct namespace_info *now);

/* For manifests and tests: parses a Pod, Service, EndpointSlice or Namespace into a view that the
 * cluster owns, replacing any of the same name.  Returns false for other kinds. */
bool cluster_load(struct cluster *, json_object *);

const struct pod *cluster_pod(const struct cluster *, const char *key);
const struct service *cluster_service(const struct cluster *, const char *ns, const char *name);
const struct namespace_info *cluster_namespace(const struct cluster *, const char *name);

/* All pods, by key. */
const struct dict *cluster_pods(const struct cluster *);

/* All pods, oldest first, then a NULL.  The caller frees the array. */
const struct pod **cluster_pods_by_age(const struct cluster *);

/* One namespace's pods or Services, by name.  Never NULL. */
const struct dict *cluster_pods_in(const struct cluster *, const char *ns);
const struct dict *cluster_services_in(const struct cluster *, const char *ns);

/* The slices that have an entry for a pod of this name, by key.  Never NULL. */
const struct dict *cluster_slices_naming(const struct cluster *, const struct pod *);

/* Adds to 'found', by name, each Service whose non-empty selector matches the pod. */
void cluster_services_selecting(const struct cluster *, const struct pod *, struct dict *found);
