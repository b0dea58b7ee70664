/* The running agent: the shared parts, and the jobs that use them. */
#pragma once

#include "agent/job/job.h"
#include "agent/runtime/hook.h"

struct job {
    const struct job_class *type;
    void *state;
};

struct agent {
    struct job_context context;
    struct job *jobs;
    size_t n_jobs;
    struct hook on_config;
    bool has_synced;
    bool report_is_false; /* It has long been failing, and its NodeReport still says healthy. */
};

/* Starts the shared parts and every job.  'config' must outlive the result.  Returns NULL, and a
 * message that the caller frees, if the settings cannot work. */
struct agent *agent_create(struct ev_loop *, struct config *, char **error);
void agent_destroy(struct agent *);

/* Gives up what other nodes would otherwise have to wait for, then calls 'done'. */
void agent_shut_down(struct agent *, void (*done)(void *aux), void *aux);

/* Every watch has listed, and every job has looked at everything. */
bool agent_synced(const struct agent *);
/* For /readyz.  Once true, it stays so. */
bool agent_ready(struct agent *);
