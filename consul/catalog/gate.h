/* The readiness gate: whether Consul's clients can find a pod, and if not, why.
 *
 *     no condition ──> False, with a reason <──> False, with another ──> True
 *           └────────────────────────────────────────────────────────────^
 *
 * Nothing leads out of True, so no outage of ours makes a running pod unready. */
#pragma once

#include "consul/catalog/difference.h"
#include "consul/catalog/verdict.h"

/* Why the catalog is unknown, or why clients cannot rely on what it has of this node. */
struct obstacle {
    enum reason reason; /* REASON_NONE if there is none. */
    const char *message;
};

/* True if it lies with Consul's servers or the way to them, and not with the agent or our token. */
bool obstacle_is_outage(struct obstacle);

struct gate_input {
    const struct pod *pod;
    struct pod_verdict verdict;
    struct obstacle obstacle;
    const struct comparison *comparison; /* NULL until both of its sides are known. */
};

enum gate_state {
    GATE_OPEN,
    GATE_UNREADY,    /* The pod would not be ready without us either. */
    GATE_WAITING,    /* For what usually comes by itself. */
    GATE_BLOCKED,    /* By a problem of the pod's, which is filed already. */
    GATE_OBSTRUCTED, /* By the obstacle. */
};

struct gate_decision {
    enum gate_state state;
    enum reason reason;
    char *message; /* The same from one moment to the next, since a change costs a write. */
};

#define AUTO_GATE_DECISION __attribute__((cleanup(gate_decision_clear)))

/* True if the pod lists the gate, has not got past it, and still could. */
bool gate_is_closed(const struct pod *);

struct gate_decision gate_decide(const struct gate_input *);
void gate_decision_clear(struct gate_decision *);

/* Returns the strategic merge patch for pods/status, which the caller owns; or NULL if the pod
 * already says so.  'wall' is in ms since 1970. */
json_object *gate_patch(const struct pod *, const struct gate_decision *, int64_t wall);
