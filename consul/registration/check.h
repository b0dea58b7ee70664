/* The health checks on our instances: the pod's TTL check, and a proxy's two. */
#pragma once

#include "k8s/objects/endpoints.h"

#define CHECK_NAME "Kubernetes Health Check"
#define LISTENER_CHECK_NAME "Proxy Public Listener"
#define ALIAS_CHECK_NAME "Destination Alias"

/* Of a pod's first proxy.  Those of a multi-port pod count up from here. */
#define PROXY_PORT 20000

/* The caller owns what these return. */
char *check_id(const char *ns, const char *service_id);
json_object *check_ttl_body(const char *ns, const char *service_id, const char *ttl, bool passing);

/* 'endpoint' may be NULL, and then the pod's own readiness counts. */
bool check_is_passing(const struct pod *, const struct endpoint *);
char *check_output(const struct pod *, const struct endpoint *);

/* Appends the listener check and the alias check of the proxy at 'ip' and 'port'. */
void check_add_proxy(json_object *checks, const char *service_id, const char *ip, int port,
                     bool over_http);
