/* Why a pod is or is not in Consul, and why it gets no traffic: "meshlet explain pod". */
#pragma once

#include "consul/registration/options.h"
#include "k8s/objects/node-cache.h"

/* Every pointer but the first three may be NULL. */
struct diagnosis_input {
    const struct node_cache *cache;
    const struct sync_options *options;
    const char *node;
    const char *ns, *name;

    bool services_listed;    /* Those of the pod's namespace. */
    bool out_of_touch;       /* The API server is not answering. */
    bool unreadable;         /* The pod is past the size limits. */
    bool service_unreadable; /* A Service or EndpointSlice of its namespace is. */

    /* For a pod that is not in 'cluster', a live read: the object, or why there is none.  With
     * neither, it does not exist. */
    json_object *live_pod;
    const char *live_error;

    const struct problems *problems; /* The pod's. */
    json_object *instances;          /* Its items of /v1/services. */

    const char *consul_error; /* Why Consul cannot be used or its checks read. */
    const char *yield_reason;
    json_object *checks; /* /v1/agent/checks */
};

/* Returns an explanation (k8s/report/explanation.h), which the caller owns. */
json_object *diagnose_pod(const struct diagnosis_input *);
