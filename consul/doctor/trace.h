/* "meshlet explain service": from a Service to each pod, its node and its instance, and on to all
 * that uses its Consul name. */
#pragma once

#include "consul/doctor/snapshot.h"

/* Returns an explanation (k8s/report/explanation.h) of the snapshot's one Service, with
 * "skipped": [strings] and "pods": [{"pod", "node", "name", "ok", "detail"}].  The steps have only
 * the first few pods.  The caller owns it. */
json_object *trace_service(const struct snapshot *);
