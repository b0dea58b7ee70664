/* What an agent would register in an empty Consul: the services part of "meshlet plan". */
#pragma once

#include "consul/registration/options.h"
#include "k8s/objects/node-cache.h"

/* Appends the registration bodies to the array 'services', each service before its proxy. */
void preview_services(const struct node_cache *, const struct sync_options *, json_object *services,
                      struct problems *);

/* Why the pod 'key' is not among them, as a clause. */
const char *preview_reason(const struct node_cache *, const struct sync_options *, const char *key);
