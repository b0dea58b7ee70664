/* The health checks on our instances: the pod's TTL check, a plain instance's TCP check, and a
 * proxy's two. */
#pragma once

#include "k8s/objects/endpoints.h"

#define CHECK_NAME "Kubernetes Health Check"
#define TCP_CHECK_NAME "Pod TCP Check"
#define LISTENER_CHECK_NAME "Proxy Public Listener"
#define ALIAS_CHECK_NAME "Destination Alias"

/* Of a pod's first proxy.  Those of a multi-port pod count up from here. */
#define PROXY_PORT 20000

/* The caller owns what these return. */
char *check_id(const char *ns, const char *service_id);

/* For a registration, or 'alone' for /v1/agent/check/register.  'notes' may be NULL. */
json_object *check_ttl_body(const char *ns, const char *service_id, const char *ttl,
                            const char *notes, bool passing, bool alone);

/* Consul does not show a check's TTL, so one that is not the default goes in its notes; and on
 * another's instance, so does the hash of our token, which may be NULL. */
char *check_notes(const char *ttl, const char *token_hash);
char *check_ttl_in_notes(const char *notes);

char *check_tcp_id(const char *ns, const char *service_id);
json_object *check_tcp_body(const char *ns, const char *service_id, const char *ip, int port,
                            int64_t interval, bool passing);

/* Nor does Consul show an interval.  Returns -1 if the notes have none. */
int64_t check_interval_in_notes(const char *notes);

/* 'endpoint' may be NULL, and then the pod's own readiness counts. */
bool check_is_passing(const struct pod *, const struct endpoint *);
char *check_output(const char *pod_key, bool terminating, bool passing);

/* Appends the listener check and the alias check of the proxy at 'ip' and 'port'. */
void check_add_proxy(json_object *checks, const char *service_id, const char *ip, int port,
                     bool over_http);
