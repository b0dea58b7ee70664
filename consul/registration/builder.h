/* From a pod and its Services to registrations.
 *
 * This looks at neither the namespace lists nor sync.mesh, nor at what Consul holds: whether a
 * registration may be made, and under which ID, is decided in consul/sync/. */
#pragma once

#include "consul/registration/registration.h"

/* The pod's endpoints, each ready if its instance should pass.  The caller clears them. */
struct endpoints builder_endpoints(const struct node_cache *, const struct pod *);

/* One for each of the endpoints.  The caller frees the array. */
enum service_choice *builder_choices(const struct registration_input *);

/* The result borrows from the endpoints.  A problem need not mean that nothing is registered. */
struct registrations builder_run(const struct registration_input *, struct problems *);
