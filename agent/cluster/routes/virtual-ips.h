/* Tells Consul the cluster IPs of parents that have no instances to do so.  Consul offers no way to
 * read them back, so each new leader tells it once more. */
#pragma once

#include "agent/job/candidate.h"
#include "consul/routes/status.h"

struct virtual_ips *virtual_ips_create(const struct job_context *, const struct candidate *,
                                       const char *job);
void virtual_ips_destroy(struct virtual_ips *);

/* Queues those that are new, once their routers are written, and takes back those that are gone. */
void virtual_ips_reconcile(struct virtual_ips *, struct survey *);
