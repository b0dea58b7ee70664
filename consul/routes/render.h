/* The Gateway API's matches, filters and hostnames, as Consul spells them. */
#pragma once

#include "consul/api/version.h"
#include "consul/routes/weights.h"

/* Appends to a service-router's "Routes" what sends this match's requests there.  'filters'
 * may be NULL. */
void render_route(json_object *router, const struct match *, const struct filters *,
                  struct destination);

/* What a route will come to, as Consul sends it back, worked out without building anything. */
struct render_size {
    /* In each router that has it.  The cost is at most how many JSON objects and arrays it adds, or
     * as many as would take the same to parse as its text. */
    size_t cost, bytes;

    size_t shared_bytes; /* Once for each parent: splitters and defaults. */
};

struct render_size render_size(const struct httproute *);

/* Appends the Host headers by which clients ask for a hostname on this port, or on one of the
 * Gateway's extra ones. */
void render_hosts(const char *hostname, int port, const struct gateway *, struct strlist *);

/* Why this Consul cannot serve the rule, or NULL.  The caller frees it. */
char *render_rule_fault(struct consul_version, const struct rule *);
