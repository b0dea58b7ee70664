/* What the services job's plan for a pod comes to, as far as its gate is concerned. */
#pragma once

#include "consul/sync/plan.h"

/* How far the plan's inputs can be relied on.  Unknown is not absent. */
struct certainty {
    bool settings; /* Pods, the node's profiles and the Lease of consul-k8s have been read. */
    bool services; /* The caches that say which Services a pod has are current. */
    bool yielding; /* If we yield, it is because consul-k8s was seen, not because we cannot look. */
    bool agent;    /* The instance table reflects this run of the Consul agent. */
};

struct pod_verdict {
    enum {
        VERDICT_PENDING,
        VERDICT_UNWANTED,   /* It is not ours to register. */
        VERDICT_BLOCKED,    /* A problem keeps one of its instances from the agent. */
        VERDICT_REGISTERED, /* The agent has them all. */
    } kind;
    enum reason reason;  /* The problem's. */
    const char *message; /* If unwanted or blocked.  Valid as long as the plan. */
};

struct pod_verdict verdict_of(const struct sync_plan *, const struct sync_world *,
                              const struct pod *, struct certainty);
