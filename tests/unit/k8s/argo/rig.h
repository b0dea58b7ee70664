/* A Rollout "web" in the namespace "shop", with its surroundings.  JSON is as for test_json(). */
#pragma once

#include "k8s/argo/routing.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define HEADER_STEP(name)                                                                          \
    "{'setHeaderRoute': {'name': '" name "', "                                                     \
    "'match': [{'headerName': 'h', 'headerValue': {'exact': 'x'}}]}}"
#define MIRROR_STEP(name)                                                                          \
    "{'setMirrorRoute': {'name': '" name "', 'match': [{'path': {'prefix': '/'}}]}}"

struct rig {
    const struct routing_backend *backend;
    json_object *manifest;
    struct rollout *rollout; /* As of the last rig_plan(). */
    struct dict replica_sets, objects;
    struct routing routing;
};

#define AUTO_RIG __attribute__((cleanup(rig_finish)))

/* It has 10 replicas and the steps 20, pause, 50, pause, and is at the first.  Revision "old" is
 * stable with 10 pods, "new" has 2.  It steers the Services "live" and "next" in the VirtualService
 * "vs", which the caller adds. */
struct rig rig_start(const struct routing_backend *);
void rig_finish(struct rig *);

/* With a toy back end, whose one object holds nothing but the canary's weight, at first 0. */
struct rig rig_toy(void);
void rig_toy_set(struct rig *, int weight);

/* Moves trafficRouting.istio into the annotation. */
void rig_use_annotation(struct rig *);

/* Applies a JSON merge patch at a path of the Rollout; the last three are the usual paths. */
void rig_patch(struct rig *, const char *path, const char *patch);
void rig_canary(struct rig *, const char *patch);
void rig_istio(struct rig *, const char *patch);
void rig_status(struct rig *, const char *patch);
void rig_annotation(struct rig *, const char *key, const char *value);

void rig_scale(struct rig *, const char *hash, int wanted, int available);

/* Writes its TrafficIntent: from "old" to "new", with this patch to the spec. */
void rig_intend(struct rig *, const char *patch);

/* Makes a Service, or points it at a revision; NULL for all of them. */
void rig_select(struct rig *, const char *service, const char *hash);

json_object *rig_get(const struct rig *, const char *key);

const struct routing *rig_plan(struct rig *);

/* Makes the writes of the last plan.  Returns their kinds as letters, such as "VDV". */
const char *rig_write(struct rig *);

/* Plans and writes, and checks that there is no problem and that a second plan is empty. */
const char *rig_converge(struct rig *);

/* Plans, and checks that nothing would be written.  Returns "Reason: message" of the first
 * problem, or "". */
const char *rig_problem(struct rig *);
