/* The pods of the namespaces that the plan asks about, with a watch and a census for each.  Only
 * the leader has these, so what the other nodes receive does not grow. */
#pragma once

#include "agent/kube/informer.h"
#include "consul/routes/census.h"

/* 'services' is the cache of all Services.  'changed' runs when the plan may be out of date. */
struct pod_watches *pod_watches_create(struct kube *, const struct dict *services,
                                       void (*changed)(void *aux), void *aux);
void pod_watches_destroy(struct pod_watches *);

/* Returns NULL unless the namespace's pods are current, and starts to watch them if need be. */
struct census *pod_watches_census(struct pod_watches *, const char *ns);

/* Stops watching the namespaces that have not been asked about since the last call. */
void pod_watches_end_round(struct pod_watches *);

/* As census_note_change(), for a Service. */
void pod_watches_note_service(struct pod_watches *, const char *ns, bool matters);

struct cache_state pod_watches_state(const struct pod_watches *);
