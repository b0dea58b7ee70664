/* What the planner keeps of each object.  There may be tens of thousands of Nodes and summaries, so
 * each is one allocation, and a summary's content is kept only as hashes. */
#pragma once

#include "k8s/objects/selector.h"
#include "k8s/objects/view.h"
#include "k8s/profiles/spec.h"

enum sync_mode {
    SYNC_CONTINUOUS,
    SYNC_ONE_TIME,
    SYNC_DRY_RUN
};

struct profile {
    struct meta meta;
    json_object *spec, *status, *finalizers; /* Each may be NULL. */
    int64_t generation;
    bool finalized; /* It has our finalizer. */

    enum sync_mode mode;
    struct selector *selector; /* NULL if it does not parse. */
    int64_t max_update;        /* 0 for all at once. */
    bool max_is_percent;
    uint64_t spec_hash, applied_hash;

    /* What is wrong with it, the settings aside; or NULL. */
    enum reason fault_reason;
    char *fault;
};

struct node {
    const char *name;
    struct strmap labels; /* Part of the same allocation. */
    bool ready;
    bool deleting;
};

struct summary {
    const char *name, *uid, *version;
    const char *node;
    const char *profile; /* The owner's name, or else spec.profile. */
    const char *owner;   /* The owner's UID, or "". */
    const char *failure; /* Why the agent has not applied this generation, or NULL. */
    uint64_t spec_hash;
    uint64_t applied_hash; /* 0 if it has no spec.applied. */
    int64_t written;       /* When the planner last wrote it. */
    bool deleting;
    bool stray; /* Not under the name that its profile and node give it. */
    bool matches;
    bool dry_run;
    bool answered; /* The status is about this generation. */
    bool applied;
};

extern const struct view_class profile_view, node_view, summary_view;

/* A NodeConfiguration, as a bare struct meta. */
extern const struct view_class configuration_view;

struct object_ref profile_ref(const struct profile *);

/* A Node that is being deleted matches nothing.  'node' may be NULL. */
bool profile_matches(const struct profile *, const struct node *);
