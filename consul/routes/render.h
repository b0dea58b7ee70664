/* The Gateway API's matches, filters and hostnames, as Consul spells them. */
#pragma once

#include "k8s/gateway/view.h"

/* Appends to a service-router's "Routes" what sends this match's requests to 'service'.  'filters'
 * may be NULL. */
void render_route(json_object *router, const struct match *, const struct filters *,
                  const char *service);

/* At most how many JSON objects and arrays the route adds to a router, or as many as would cost the
 * same to parse as its text. */
size_t render_cost(const struct httproute *);

/* Appends the Host headers by which clients ask for a hostname on this port. */
void render_hosts(const char *hostname, int port, struct strlist *);
