/* What the routes leader keeps of a pod: who selects it, and how it is registered in the mesh. */
#pragma once

#include "k8s/objects/view.h"

struct backend_pod {
    struct meta meta; /* Without annotations. */
    uint64_t hash;    /* Of all that routes read. */
    bool finished;
    bool ready; /* And not being deleted. */
    bool in_mesh;
    bool self_registers;
    bool generated;           /* A ReplicaSet has made up its name's last five characters. */
    const char *rollout_hash; /* Of the Rollout that owns it, or NULL. */

    /* Its Consul names, and for each the port or 0.  With no name it takes those of its Services,
     * or of the 'only' one. */
    struct strlist names;
    int *ports;
    char *only;

    struct container container; /* The named ports of them all. */
};

extern const struct view_class backend_pod_view;

/* The pod's port behind a Service's, or 0. */
int backend_pod_target(const struct backend_pod *, const struct service_port *);
