/* The profile planner: told of each change to the four kinds, it says what to write.
 *
 * Summaries are indexed by profile and then by node, so a change makes it look again at only the
 * profiles that it touches.  Each write has a key.  A key's request is built when its turn comes,
 * and is withdrawn if anything that it rested on has changed meanwhile.  Once sent, it counts as
 * under way until the watch shows its effect, so a lagging cache neither repeats a write nor lets a
 * roll exceed maxUpdate.  Times are milliseconds since 1970. */
#pragma once

#include "k8s/profiles/request.h"
#include "k8s/profiles/views.h"
#include "k8s/util/dict.h"

struct profile_planner_spec {
    profile_check_fn *check;
    void (*submit)(void *aux, const char *key); /* Asks for a later profile_planner_begin(). */
    void (*judged)(void *aux, const char *profile, const struct problems *);
    void *aux;
    size_t most_summaries; /* Of all profiles.  Past that it creates none, and keeps the rest. */
};

#define PROFILE_MOST_SUMMARIES 100000

struct profile_planner *profile_planner_create(const struct profile_planner_spec *);
void profile_planner_destroy(struct profile_planner *);

/* The planner borrows 'now' until it is told of it as 'old'.  Either may be NULL. */
void profile_planner_profile_changed(struct profile_planner *, const struct profile *old,
                                     const struct profile *now);
void profile_planner_node_changed(struct profile_planner *, const struct node *old,
                                  const struct node *now);
void profile_planner_summary_changed(struct profile_planner *, const struct summary *old,
                                     const struct summary *now);
void profile_planner_configuration_changed(struct profile_planner *, const struct meta *old,
                                           const struct meta *now);

/* Withdraws every decision, to be made again by the next run. */
void profile_planner_reset(struct profile_planner *);

/* True if a change is waiting for profile_planner_run(). */
bool profile_planner_is_behind(const struct profile_planner *);

/* True if, besides, nothing is left to write. */
bool profile_planner_is_settled(const struct profile_planner *);

/* Decides.  Call it only when all four kinds have been listed; the two tables hold the names of the
 * objects that exist but could not be read.  Returns when to run again at the latest, or NEVER. */
int64_t profile_planner_run(struct profile_planner *, const struct dict *unknown_profiles,
                            const struct dict *unknown_nodes, int64_t now);

/* Gives the request for a key, or returns false if it is no longer wanted. */
bool profile_planner_begin(struct profile_planner *, const char *key, int64_t now,
                           struct profile_request *);

/* Ends what profile_planner_begin() began.  'overtaken' means that the object has changed, by this
 * write or by another that it lost to; otherwise the caller is to try the key again.  Run again
 * after it. */
void profile_planner_end(struct profile_planner *, const char *key, bool overtaken, int64_t now);
