/* Which protocol each Consul service has under one plan.
 *
 * Someone else's entry decides, if there is one.  Else ours does while other entries rely on it,
 * since Consul lets no service in a chain change its protocol.  Else the first to ask does. */
#pragma once

#include "consul/entries/cache.h"
#include "k8s/objects/view.h"

/* The cache may be NULL. */
struct protocols *protocols_create(const struct entry_cache *);
void protocols_destroy(struct protocols *);

struct service_protocol {
    const char *name;
    bool is_ours; /* We give it, with service-defaults. */
};

/* 'wish' is a constant, or NULL for http. */
struct service_protocol protocols_choose(struct protocols *, const char *service, const char *wish);

/* What a port's appProtocol asks for, if not plain http; else NULL.  Takes NULL. */
const char *protocol_of_port(const struct service_port *);
