/* What a parentRef to a Service means in Consul, whose routers know neither ports nor cluster IPs.
 */
#pragma once

#include "consul/routes/inputs.h"
#include "consul/routes/verdict.h"

struct service_parent {
    const char *protocol; /* What its appProtocol asks for, or NULL. */

    /* Its cluster IP, if Consul can and must be told of it because no instance does; else NULL. */
    const char *virtual_ip;
};

/* Tells the attachment if the port that it names cannot be served, or if that is not known yet. */
struct service_parent service_parent_check(const struct route_inputs *, const struct service *,
                                           const struct parent_ref *, struct attachment *);
