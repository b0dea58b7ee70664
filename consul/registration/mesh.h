/* Injected pods: a service and its sidecar proxy, as consul-k8s 0.26 to 0.49 registers them. */
#pragma once

#include "consul/registration/registration.h"

#define MESH_NAME_KEY CONSUL_KEY("connect-service")
#define MESH_ONLY_KEY CONSUL_KEY("kubernetes-service")

/* Fills in a choice for each of the endpoints. */
void mesh_choose(const struct registration_input *, enum service_choice *);

/* One instance behind several Services passes while its pod is unready only if all of them say so.
 */
void mesh_share_readiness(const struct pod *, struct endpoints *);

void mesh_build(const struct registration_input *, struct problems *, struct registrations *);
