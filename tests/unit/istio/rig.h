/* A Rollout "web" in the namespace "shop", with its surroundings.  JSON is as for test_json(). */
#pragma once

#include "istio/routing.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

/* Pieces of JSON. */
#define STABLE_AT(weight) "{'destination': {'host': 'live'}, 'weight': " #weight "}"
#define CANARY_AT(weight) "{'destination': {'host': 'next'}, 'weight': " #weight "}"
#define SPLIT(stable, canary) "'route': [" STABLE_AT(stable) ", " CANARY_AT(canary) "]"
#define MAIN(stable, canary) "{'name': 'main', " SPLIT(stable, canary) "}"
#define HEADER_STEP(name)                                                                          \
    "{'setHeaderRoute': {'name': '" name "', "                                                     \
    "'match': [{'headerName': 'h', 'headerValue': {'exact': 'x'}}]}}"
#define MIRROR_STEP(name)                                                                          \
    "{'setMirrorRoute': {'name': '" name "', 'match': [{'path': {'prefix': '/'}}]}}"

#define CANARY_0 CANARY_AT(0)
#define CANARY_100 CANARY_AT(100)
#define HEADER_A HEADER_STEP("a")
#define HEADER_B HEADER_STEP("b")
#define MAIN_100_0 MAIN(100, 0)
#define MAIN_50_50 MAIN(50, 50)
#define MAIN_65_35 MAIN(65, 35)
#define MAIN_70_30 MAIN(70, 30)
#define MAIN_80_20 MAIN(80, 20)
#define MIRROR_A MIRROR_STEP("a")
#define MIRROR_B MIRROR_STEP("b")
#define SPLIT_100_0 SPLIT(100, 0)
#define SPLIT_3_4 SPLIT(3, 4)
#define SPLIT_50_50 SPLIT(50, 50)
#define SPLIT_70_30 SPLIT(70, 30)
#define SPLIT_80_20 SPLIT(80, 20)
#define STABLE_100 STABLE_AT(100)
#define STABLE_80 STABLE_AT(80)

struct rig {
    json_object *manifest;
    struct rollout *rollout; /* As of the last rig_plan(). */
    struct dict replica_sets, objects;
    struct routing routing;
};

#define AUTO_RIG __attribute__((cleanup(rig_clear)))

/* It has 10 replicas and the steps 20, pause, 50, pause, and is at the first.  Revision "old" is
 * stable with 10 pods, "new" has 2.  It steers the Services "live" and "next" in the VirtualService
 * "vs", whose one route "main" still has 100 and 0. */
struct rig rig_create(void);
void rig_clear(struct rig *);

/* Splits by the DestinationRule "dr" instead: host "web", subsets "s" and "c" at these hashes. */
void rig_use_subsets(struct rig *, const char *stable_hash, const char *canary_hash, int weight);

/* Moves trafficRouting.istio into the annotation. */
void rig_use_annotation(struct rig *);

/* Applies a JSON merge patch at a path of the Rollout; the last three are the usual paths. */
void rig_patch(struct rig *, const char *path, const char *patch);
void rig_canary(struct rig *, const char *patch);
void rig_istio(struct rig *, const char *patch);
void rig_status(struct rig *, const char *patch);
void rig_annotate(struct rig *, const char *key, const char *value);

void rig_scale(struct rig *, const char *hash, int wanted, int available);

/* Adds or replaces an Istio object, and returns it. */
json_object *rig_put(struct rig *, const char *kind, const char *ns, const char *name,
                     const char *spec);
json_object *rig_vs(struct rig *, const char *spec);
json_object *rig_get(const struct rig *, const char *key);

const struct routing *rig_plan(struct rig *);

/* Makes the writes of the last plan.  Returns their kinds as letters, such as "VDV". */
const char *rig_write(struct rig *);

/* Plans and writes, and checks that there is no problem and that a second plan is empty. */
const char *rig_converge(struct rig *);

/* Plans, and checks that nothing would be written.  Returns "Reason: message" of the first
 * problem, or "". */
const char *rig_problem(struct rig *);

/* The names of the http routes of "vs", joined by commas. */
const char *rig_names(const struct rig *);
