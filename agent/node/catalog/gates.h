/* Writes the readiness gates of this node's pods, as consul/catalog/gate.h decides.
 *
 * A gate opens at once.  Why it is closed is written only once that has lasted a moment, so a pod
 * that starts promptly costs one write.  "kubectl describe" shows no condition's message, so a
 * hold that is our doing or Consul's is also filed as a problem, which makes it an Event. */
#pragma once

#include "agent/node/catalog/sides.h"

/* 'changed' runs when an answer below may have changed.  'sides' must outlive the result. */
struct gates *gates_create(const struct catalog_sides *, void (*changed)(void *aux), void *aux);
void gates_destroy(struct gates *);

/* An input to the gate of this pod, or with NULL of any, may have changed. */
void gates_touch(struct gates *, const char *pod_key);

/* How many pods would be ready but for their gate. */
size_t gates_holding(const struct gates *);

/* Since when the one that has waited longest for the catalog has; or NEVER. */
int64_t gates_waiting_since(const struct gates *);

/* Why Kubernetes will not take the write for this pod, or with NULL for some pod; or NULL. */
const char *gates_refusal(const struct gates *, const char *pod_key);
