/* Edits to a DestinationRule.  They come in three parts, because the VirtualServices may have to be
 * written in between. */
#pragma once

#include "istio/edit.h"

#define ARGO_OWNER_ANNOTATION "argo-rollouts.argoproj.io/managed-by-rollouts"
#define MESHLET_OWNER_ANNOTATION "meshlet.io/managed-by-rollout"

/* Points the stable subset, and adds those of live arms. */
void destination_rule_prepare(const struct edit *);

/* That, and points the canary subset. */
void destination_rule_point(const struct edit *);

/* All that, and removes the subsets of dead arms. */
void destination_rule_finish(const struct edit *);

/* Removes our labels and our annotation, unless another has taken the object over. */
void destination_rule_clean_up(const struct edit *);

/* Notes what its two subsets select. */
void destination_rule_read(const struct edit *, struct split *);
