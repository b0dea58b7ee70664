/* Why a pod is or is not in Consul, and why it gets no traffic: "meshlet explain pod". */
#pragma once

#include "consul/sync/plan.h"

/* Every pointer but the first four may be NULL. */
struct diagnosis_input {
    const struct sync_world *world;
    const char *node;
    const char *ns, *name;

    bool out_of_touch; /* The API server is not answering. */
    bool unreadable;   /* The pod is past the size limits. */

    /* For a pod that is not in the cache, a live read: the object, or why there is none.  With
     * neither, it does not exist. */
    json_object *live_pod;
    const char *live_error;

    const struct problems *problems; /* The pod's. */

    const char *consul_error; /* Why Consul cannot be used or its checks read. */
    const char *yield_reason;
    json_object *checks; /* /v1/agent/checks */
};

/* Returns an explanation (k8s/report/explanation.h), which the caller owns. */
json_object *diagnosis_of_pod(const struct diagnosis_input *);

/* A plan's reason as a clause, for the notes of "meshlet plan". */
const char *diagnosis_note(enum finding_code);
