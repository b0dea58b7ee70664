/* Private to the planner: one profile's summaries, and the writes that are wanted for them. */
#pragma once

#include "k8s/profiles/planner.h"
#include "k8s/profiles/roll.h"

#define OWN_TASK ""        /* The name of the task that writes the profile itself. */
#define CONFIGURATIONS "*" /* The group that removes NodeConfigurations; no profile's name. */

/* One write that is wanted.  Its key is GROUP/NAME. */
struct profile_task {
    /* For a summary.  A change to the summary retires the task, so the pointer is safe. */
    enum roll_step step;
    char *node;
    const struct summary *summary;

    struct profile_request request; /* For anything else. */

    int64_t sent_until; /* When to stop waiting for its effect; 0 until it is sent. */
    bool confirmed;     /* By the latest run, and not sent since. */
};

/* All that goes under one profile's name, including what an earlier profile of that name left. */
struct group {
    struct profile_planner *planner;
    char *name;
    const struct profile *profile;
    struct problems faults;
    struct view_index summaries;
    struct dict tasks;
    size_t room; /* For more tasks, during a run. */
    bool behind;
    int64_t next_look;
    int64_t status_sent;
    bool status_owed; /* It is out of date, but was written only a moment ago. */
};

struct profile_planner {
    struct profile_planner_spec spec;
    struct view_index nodes;
    struct dict groups;
    struct dict configurations;
};

void group_destroy(void *); /* For dict_clear(). */

/* The object has changed, so the task has either had its effect or rests on an old version. */
void group_retire_task(struct group *, const char *name);

/* Something that all the tasks rest on has changed. */
void group_withdraw_unsent(struct group *);

/* Brings the tasks up to date.  'unknown' means that the profile exists but could not be read. */
void group_plan(struct group *, bool unknown, const struct dict *unknown_nodes, int64_t now);
