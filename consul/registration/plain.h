/* Pods outside the mesh: one instance for each Service that asks for it. */
#pragma once

#include "consul/registration/registration.h"

#define PLAIN_SYNC_KEY CONSUL_KEY("service-sync")

enum service_choice plain_choice(const struct sync_options *, const struct service *);
void plain_build(const struct registration_input *, const struct endpoint *, struct problems *,
                 struct registrations *);

/* True if the definition has the node's address, with a port that neither the pod nor the Service
 * has there any more.  Kubernetes may give such a port to anyone. */
bool plain_lost_its_port(const struct definition *, const struct pod *, const struct service *);
