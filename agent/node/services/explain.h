/* "meshlet explain pod": the one live read that consul/sync/diagnosis.h may need. */
#pragma once

#include "agent/node/catalog/follower.h"
#include "consul/sync/diagnosis.h"

/* Fills in what the job knows, and returns the explanation. */
typedef json_object *explain_diagnose_fn(void *job, const struct diagnosis_input *);

struct pod_question {
    const struct job_context *context;
    const char *ns, *name;
    bool has_instances;
    const struct catalog_follower *catalog;
    explain_diagnose_fn *diagnose;
    void *job;
};

void explain_pod(const struct pod_question *, struct calls *, explain_done_fn *, void *aux);
