/* What a node has concluded about a Rollout, and in which words. */
#pragma once

#include "k8s/argo/guard.h"
#include "k8s/argo/role.h"

struct rollout_status {
    enum reason reason; /* Why nothing is written, if there are no problems. */
    char *detail;
    struct problems problems;

    enum decision_rule rule;
    int weight, live_weight; /* -1 if unknown. */
    struct strlist changes;  /* Those that are due. */
    bool settled;            /* Nothing is due, nor will be without a change to the Rollout. */
};

/* From the Rollout alone, which may be NULL. */
struct rollout_status rollout_status_unplanned(const struct rollout *, enum routing_mode,
                                               enum rollout_role);

/* Its other objects are not known, for this reason. */
struct rollout_status rollout_status_unread(const struct rollout *, struct hold);

struct rollout_status rollout_status_planned(const struct rollout *, const struct routing *,
                                             enum verdict_kind, enum rollout_role);
void rollout_status_clear(struct rollout_status *);
