/* What the catalog and the gate add to a pod's explanation, once it has been concluded from the
 * agent's side.  They can take back its good news, but never give any. */
#pragma once

#include "consul/catalog/gate.h"

struct findings_input {
    const char *pod_key;
    bool registered; /* The agent has, or is to have, instances of the pod. */
    struct obstacle obstacle;
    const struct comparison *comparison; /* NULL until both of its sides are known. */
};

/* True if the answer may well be another in a moment. */
bool findings_are_unsettled(const struct findings_input *);

void findings_add_catalog(json_object *explanation, const struct findings_input *);

/* 'refusal' is why Kubernetes will not take the write, or NULL. */
void findings_add_gate(json_object *explanation, const struct pod *, const struct gate_decision *,
                       bool dry_run, const char *refusal);
