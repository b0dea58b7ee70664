/* Stands for one lease on behalf of a job, for as long as this node is fit to hold it (fitness.h).
 * Every leased job goes through this, so that they all lead, and make way, by the same rules. */
#pragma once

#include "agent/job/job.h"
#include "agent/kube/informer.h"
#include "agent/runtime/health.h"

enum candidacy {
    CANDIDATE_WAITING,    /* To learn whether it is fit, or who gets the lease. */
    CANDIDATE_UNFIT,      /* This node does not stand for now. */
    CANDIDATE_STANDBY,    /* Another node holds the lease. */
    CANDIDATE_LEADERLESS, /* Redis is away or the key is stuck, and this node is fit to help out. */
    CANDIDATE_LEADING,
};

struct candidate_spec {
    const char *lease;

    /* The job is what makes the settings whole, so it waits for no profile and ignores a dry run.
     */
    bool plans_profiles;
    bool needs_consul;

    /* Runs from the loop, never at once, when an answer below has changed.  It may destroy this
     * candidate, but no other. */
    void (*changed)(void *aux);
    void *aux;
};

/* Needs leases_enabled(). */
struct candidate *candidate_create(const struct job_context *, const struct candidate_spec *);

/* Releases the lease if it is held.  Takes NULL. */
void candidate_destroy(struct candidate *);

/* Reads the clock, so it is right even after a freeze: ask before each write.  NULL is unfit. */
enum candidacy candidate_state(const struct candidate *);

/* The same, in a word.  Takes NULL. */
bool candidate_leads(const struct candidate *);

/* It neither leads nor may be about to, so a job that has not begun to lead is synced.  Takes NULL.
 */
bool candidate_rests(const struct candidate *);

/* A leader calls this when it may have begun or ceased to be unable to work: with why a cache of
 * its own is not current or why it may write nothing, and otherwise with NULL. */
void candidate_report(struct candidate *, const char *trouble);

/* The trouble for which it gave the lease up, until another node has taken over or a later try has
 * gone well; else NULL.  Takes NULL. */
const char *candidate_failure(const struct candidate *);

/* The holder's node as last seen, or NULL.  Takes NULL. */
const char *candidate_holder(const struct candidate *);

/* How a job's component should read while the node does not lead.  The caller frees '*detail'. */
enum component_state candidate_describe(const struct candidate *, char **detail);

/* Sets a job's component to that. */
void candidate_show_standing_by(const struct candidate *, struct component *);

/* Sets the component of a job that is at work, from its caches and its 'error', which may be NULL.
 * 'doing' is the detail if all is well.  The candidate is NULL if the job does without a lease. */
void candidate_show_leading(const struct candidate *, struct component *, struct cache_state caches,
                            const char *error, const char *doing);
