/* A planner against a small in-memory API server.  Objects are given as test_json() text. */
#pragma once

#include "k8s/profiles/planner.h"
#include "k8s/util/text.h"
#include "k8s/watch/store.h"
#include "tests/unit/harness.h"

#define KIND_NODE (KIND_CONFIGURATION + 1)

struct rig {
    struct profile_planner *planner;
    struct dict objects[KIND_NODE + 1]; /* The server's, by kind and name. */
    struct store caches[KIND_NODE + 1];
    struct strlist keys;
    struct text log;
    int64_t now, next_run;
    int serial;
    const char *reason;    /* Of the problem that was last filed, or "". */
    size_t most_summaries; /* For the next planner; the usual limit if 0. */
    bool lagging;          /* The caches see nothing until rig_catch_up(). */
    bool refusing;         /* Every write fails, and its key stays in 'keys'. */
};

#define AUTO_RIG __attribute__((cleanup(rig_clear)))

/* Takes any key that does not start with "consul.". */
profile_check_fn rig_check;

/* Starts with Ready nodes of these names, all labelled pool=edge. */
void rig_init(struct rig *, const char *nodes);
void rig_clear(struct rig *);
void rig_replace_planner(struct rig *);
void rig_catch_up(struct rig *);

/* Creates an object or merges 'changes' into it; with NULL, removes it. */
void rig_edit(struct rig *, int kind, const char *name, const char *changes);

/* Edits the spec of the profile "p". */
void rig_spec(struct rig *, const char *changes);
void rig_set_ready(struct rig *, const char *node, bool ready);

/* Plays a node's agent for "p".  'failure' may be NULL. */
void rig_answer(struct rig *, const char *node, const char *failure);

json_object *rig_summary(struct rig *, const char *node);
json_object *rig_profile(struct rig *);

/* Runs until nothing is left to write.  Returns the writes other than statuses, such as
 * "finalizer +a ~b -c": creations, updates and deletions go by the node's name. */
const char *rig_run(struct rig *);

/* The status of "p", as "MATCHING APPLIED FAILED REASON". */
void rig_check_status(struct rig *, const char *file, int line, const char *wanted);
#define CHECK_STATUS(rig, wanted) rig_check_status(rig, __FILE__, __LINE__, wanted)
