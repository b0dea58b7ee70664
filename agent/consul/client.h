/* Requests to this node's Consul agent, with its address, TLS, token and version taken care of.
 * It owns the "consul" component, and while Consul is unreachable it tries once a second. */
#pragma once

#include <json-c/json.h>

#include "agent/net/http.h"
#include "agent/runtime/health.h"
#include "agent/runtime/hook.h"
#include "agent/runtime/metrics.h"
#include "agent/settings/settings.h"

/* Returns NULL, and a message that the caller frees, if the settings cannot work.  A server that
 * is down is no error.  'health' and 'metrics' may be NULL.  The settings must outlive it. */
struct consul_client *consul_client_create(struct ev_loop *, const struct settings *,
                                           struct health *, struct metrics *, char **error);
void consul_client_destroy(struct consul_client *);

/* Consul answers, we have a token if one is needed, and the version is settled. */
bool consul_client_ready(const struct consul_client *);
bool consul_client_awaits_servers(const struct consul_client *); /* That is why it is not. */

/* Why it is not ready, or NULL if it is or the first try has not ended. */
const char *consul_client_error(const struct consul_client *);

/* One denied write is its object's problem.  This is for a token that can do nothing at all: it
 * makes the component failing, with Consul's words, until it is called with NULL. */
void consul_client_set_lockout(struct consul_client *, const char *denial);

/* How long it has not been ready, in ms; 0 while it is. */
int64_t consul_client_outage(const struct consul_client *);

struct consul_version consul_client_version(const struct consul_client *);

/* The primary datacenter, or NULL if that is our own.  The hooks run when it changes. */
const char *consul_client_primary(const struct consul_client *);

/* 'path', aimed at the primary datacenter, which has the config entries.  The caller frees it. */
char *consul_client_at_primary(const struct consul_client *, const char *path);

/* A short hash of our token's accessor, for the Meta synced-with; NULL without a token. */
const char *consul_client_token_hash(const struct consul_client *);

/* Consul's name for this node; NULL if it has not told, as to a token without agent:read. */
const char *consul_client_node_name(const struct consul_client *);

/* When our token expires, in ms since 1970; 0 for never. */
int64_t consul_client_token_expiry(const struct consul_client *);

/* Run, with a NULL event, when readiness, the version or the token changes, and when Consul may
 * have restarted: time to list again.  Also run when the first try has failed. */
struct hooks *consul_client_hooks(struct consul_client *);

struct consul_request {
    const char *method; /* GET if NULL. */
    const char *path;   /* With its query, already escaped.  The partition is added here. */
    const char *ns;     /* Sent as ?ns= unless NULL. */
    json_object *body;  /* Borrowed. */
    int64_t timeout;
    size_t max_body;
    bool blocking; /* A blocking query, which must not take a connection from other calls. */
};

/* 'error' is NULL for a 2xx; otherwise it is the cause, with Consul's own words. */
typedef void consul_done_fn(void *aux, const struct http_reply *, const char *error);

/* Never calls back at once.  Call it only while ready; otherwise it may just fail. */
void consul_send(struct consul_client *, struct calls *, const struct consul_request *,
                 consul_done_fn *, void *aux);
