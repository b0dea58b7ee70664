/* Whether the Consul agent can be used, with which token and as which version: a state machine
 * that takes events and the time, and says what to do next.
 *
 * A token is used only once its accessor is known, so each registration can name the
 * token that made it.  Until a new token has got that far the old one stays in use.  Ordinary
 * calls never change the state: one that fails only brings a check forward, and the check decides.
 * That is how a refused instance is told from a failing Consul. */
#pragma once

#include <stddef.h>

#include "consul/api/version.h"
#include "k8s/util/backoff.h"

enum token_source {
    TOKEN_FIXED, /* Given once, or none at all. */
    TOKEN_FILE,
    TOKEN_LOGIN,
};

/* 'token' is for TOKEN_FIXED and may be NULL.  'fallback' is the version to assume if Consul will
 * not tell. */
struct consul_conn *consul_conn_create(enum token_source, const char *token,
                                       struct consul_version fallback, struct rng);
void consul_conn_destroy(struct consul_conn *);

enum consul_conn_step {
    CONN_WAIT,       /* Until consul_conn_deadline(), or an event. */
    CONN_READ_TOKEN, /* Read the file, then call consul_conn_token_read(). */

    /* After each of these, call consul_conn_reply(). */
    CONN_LOGIN,    /* POST /v1/acl/login */
    CONN_IDENTIFY, /* GET /v1/acl/token/self, with consul_conn_candidate() */
    CONN_PROBE,    /* GET /v1/agent/self, with consul_conn_token() */
    CONN_PING,     /* GET /v1/status/leader */
};

/* Call after every event, until it says to wait. */
enum consul_conn_step consul_conn_next(struct consul_conn *, int64_t now);
int64_t consul_conn_deadline(const struct consul_conn *); /* May be NEVER. */

struct consul_conn_reply {
    int status;        /* 0 if Consul did not answer; -1 if it could not even be asked. */
    const char *error; /* The cause, fit to show, unless the status is 2xx. */
    const char *body;
    size_t length;
    bool timed_out;
};

/* One of 'token' and 'error' is NULL. */
void consul_conn_token_read(struct consul_conn *, const char *token, const char *error,
                            int64_t now);
void consul_conn_reply(struct consul_conn *, const struct consul_conn_reply *, int64_t now);

/* An ordinary call has ended. */
void consul_conn_observe(struct consul_conn *, const struct consul_conn_reply *, int64_t now);

/* An ordinary call is still out, and Consul has said nothing for a while. */
void consul_conn_silence(struct consul_conn *, int64_t now);

/* The idle connection has broken. */
void consul_conn_hangup(struct consul_conn *, int64_t now);

bool consul_conn_ready(const struct consul_conn *);

/* It is not ready, and the agent itself has said that its servers are the cause. */
bool consul_conn_awaits_servers(const struct consul_conn *);

/* What is wrong, or NULL.  It can be ready and still have a fault, such as a login
 * that could not be renewed. */
const char *consul_conn_fault(const struct consul_conn *);

/* True, once, when it is time for the jobs to look again. */
bool consul_conn_take_news(struct consul_conn *);

/* When the token in use expires, in ms since 1970; 0 for never. */
int64_t consul_conn_token_expiry(const struct consul_conn *);

/* Each may be NULL. */
const char *consul_conn_token(const struct consul_conn *);
const char *consul_conn_candidate(const struct consul_conn *);
const char *consul_conn_token_hash(const struct consul_conn *);
const char *consul_conn_node_name(const struct consul_conn *);

struct consul_version consul_conn_version(const struct consul_conn *);
bool consul_conn_version_detected(const struct consul_conn *);

/* The primary datacenter, or NULL if that is the agent's own or it will not tell. */
const char *consul_conn_primary(const struct consul_conn *);
