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
    char *live_stable;       /* The revision that has stable's share, or NULL. */
    char *live_canary;       /* The canary that has traffic: "" if none has, NULL if unknown. */
    struct hold shortfall;   /* Why the routing, though as decided, is not what the intent asks. */
    bool settled;            /* Nothing is due, nor will be without a change to the Rollout. */
};

/* From the Rollout alone, which may be NULL. */
struct rollout_status rollout_status_unplanned(const struct rollout *, enum routing_mode,
                                               enum rollout_role);

/* Its other objects are not known, for this reason. */
struct rollout_status rollout_status_unread(const struct rollout *, struct hold);

struct rollout_status rollout_status_planned(const struct rollout *, const struct routing *,
                                             enum verdict_kind, enum rollout_role);

/* Adds what one back end has concluded to what the others have; start with 'first' set. */
void rollout_status_merge(struct rollout_status *, const struct rollout_status *, bool first);

/* The first problem, or else the obstacle if there is one, or else the status's own reason. */
struct hold rollout_status_hold(const struct rollout_status *, struct hold obstacle);

/* What to tell the plugin; it borrows.  False if an answer is about to come. */
bool rollout_status_answer(const struct rollout_status *, struct hold obstacle,
                           struct intent_answer *);

void rollout_status_clear(struct rollout_status *);
