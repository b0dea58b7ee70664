/* The rig of Rollouts, with Istio as its back end. */
#pragma once

#include "istio/backend.h"
#include "tests/unit/k8s/argo/rig.h"

/* Pieces of JSON. */
#define STABLE_AT(weight) "{'destination': {'host': 'live'}, 'weight': " #weight "}"
#define CANARY_AT(weight) "{'destination': {'host': 'next'}, 'weight': " #weight "}"
#define SPLIT(stable, canary) "'route': [" STABLE_AT(stable) ", " CANARY_AT(canary) "]"
#define MAIN(stable, canary) "{'name': 'main', " SPLIT(stable, canary) "}"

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

/* As rig_start().  The VirtualService "vs" has one route, "main", which still has 100 and 0. */
struct rig rig_create(void);

/* Splits by the DestinationRule "dr" instead: host "web", subsets "s" and "c" at these hashes. */
void rig_use_subsets(struct rig *, const char *stable_hash, const char *canary_hash, int weight);

/* Adds or replaces an Istio object, and returns it. */
json_object *rig_put(struct rig *, const char *kind, const char *ns, const char *name,
                     const char *spec);
json_object *rig_vs(struct rig *, const char *spec);

/* The names of the http routes of "vs", joined by commas. */
const char *rig_names(const struct rig *);
