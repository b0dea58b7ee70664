/* The decision for one profile: which of its summaries to write now, and how far it has come.
 * It is derived from the objects alone, so any planner picks a roll up where another left it. */
#pragma once

#include "k8s/profiles/index.h"
#include "k8s/profiles/request.h"
#include "k8s/util/dict.h"
#include "k8s/util/scalar.h"

/* How long an unanswered summary holds up a roll. */
#define ROLL_PATIENCE SECONDS(60)

/* How many nodes a profile's status names in each of its lists. */
#define ROLL_NAMED 10

enum roll_step {
    STEP_NONE,
    STEP_APPLY, /* Create or update the summary, with the profile's settings in force. */
    STEP_CARRY, /* Create or update it, but leave spec.applied as it is. */
    STEP_DELETE
};

struct roll {
    const struct profile *profile; /* NULL if it is gone. */
    bool valid;

    const struct view_index *nodes;
    const struct dict *unknown_nodes; /* Those that exist, but could not be read. */

    const struct view_index *summaries; /* Those under the name of the profile. */

    size_t n_sent; /* STEP_APPLYs that have been sent, but that 'summaries' does not show yet. */
    int64_t now;

    /* Gets each step that is due.  Returns false if it is one of those in 'n_sent', or cannot be
     * taken.  Either 'node' or 'summary' may be NULL. */
    bool (*take)(void *aux, enum roll_step, const struct node *, const struct summary *);
    void *aux;
};

struct roll_progress {
    size_t matching;
    size_t applied;
    size_t reported; /* In a dry run. */
    size_t failed;
    size_t waiting; /* Ready nodes that lack the current summary, or have not answered it. */
    size_t unready; /* The same, but not Ready. */
    size_t owned;   /* Summaries that the profile owns. */
    bool stopped;

    const struct summary *failing[ROLL_NAMED], *overdue[ROLL_NAMED];
    size_t n_overdue;

    int64_t next_look; /* When time alone will change the outcome, or NEVER. */
};

void roll_plan(const struct roll *, struct roll_progress *);

/* The write for a step.  'summary' is NULL for a creation; 'profile' and 'node' may be for a
 * deletion. */
struct profile_request roll_request(enum roll_step, const struct profile *, const struct node *,
                                    const struct summary *, int64_t now);
