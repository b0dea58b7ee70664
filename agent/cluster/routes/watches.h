/* The Kubernetes objects that the routes leader compiles from. */
#pragma once

#include "agent/kube/informer.h"
#include "consul/routes/status.h"

const struct kube_kind *routes_kind(enum status_kind);

/* 'changed' hears whether the plan may be out of date; if not, only a status has changed. */
struct routes_watches *routes_watches_create(struct kube *, void (*changed)(void *aux, bool replan),
                                             void *aux);
void routes_watches_destroy(struct routes_watches *);

/* The first is of all but the pods, for which only the parents that lead to them wait. */
struct cache_state routes_watches_state(const struct routes_watches *);
struct cache_state routes_watches_pods_state(const struct routes_watches *);

/* The UID that names this cluster, or NULL while it is unknown. */
const char *routes_watches_cluster(const struct routes_watches *);

/* Inputs with only the views and the censuses filled in. */
struct route_inputs routes_watches_inputs(const struct routes_watches *);

/* Call when a plan is made.  From then on, is_newer() tells the objects whose spec it lacks. */
void routes_watches_mark_planned(struct routes_watches *);
bool routes_watches_is_newer(const struct routes_watches *, enum status_kind, const char *key);

/* Why an HTTPRoute that exists cannot be read, or NULL. */
const char *routes_watches_unreadable(const struct routes_watches *, const char *key);

/* True if the namespace, which may be NULL, has an unreadable object that entries may rest on. */
bool routes_watches_has_unknown(const struct routes_watches *, const char *ns);
