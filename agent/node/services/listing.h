/* What the status socket shows of the services job. */
#pragma once

#include "consul/sync/world.h"

/* The items of /v1/services, which the caller owns. */
json_object *listing_build(const struct sync_world *);
void listing_count(const struct sync_world *, json_object *counts);
