/* Whether the Consul agent can be used, with which token and as which version: a state machine
 * that takes events and the time, and says what to do next.
 *
 * A token is used only once its accessor is known, so each registration can be marked with the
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
struct session *session_create(enum token_source, const char *token, struct consul_version fallback,
                               struct rng);
void session_destroy(struct session *);

enum session_step {
    SESSION_WAIT,       /* Until session_deadline(), or an event. */
    SESSION_READ_TOKEN, /* Read the file, then call session_token_read(). */

    /* After each of these, call session_reply(). */
    SESSION_LOGIN,    /* POST /v1/acl/login */
    SESSION_IDENTIFY, /* GET /v1/acl/token/self, with session_candidate() */
    SESSION_PROBE,    /* GET /v1/agent/self, with session_token() */
};

/* Call after every event, until it says to wait. */
enum session_step session_next(struct session *, int64_t now);
int64_t session_deadline(const struct session *); /* May be NEVER. */

struct session_reply {
    int status;        /* 0 if Consul did not answer; -1 if it could not even be asked. */
    const char *error; /* The cause, fit to show, unless the status is 2xx. */
    const char *body;
    size_t length;
};

/* One of 'token' and 'error' is NULL. */
void session_token_read(struct session *, const char *token, const char *error, int64_t now);
void session_reply(struct session *, const struct session_reply *, int64_t now);

/* An ordinary call has ended.  'write' is 0 for a read; otherwise it is the same number whenever
 * the same thing is written. */
void session_observe(struct session *, const struct session_reply *, uint64_t write, int64_t now);

/* An ordinary call is still out, and Consul has said nothing for a while. */
void session_silence(struct session *, int64_t now);

/* The idle connection has broken. */
void session_hangup(struct session *, int64_t now);

bool session_ready(const struct session *);

/* What is wrong, or NULL.  A session can be ready and still have a fault, such as a write that was
 * denied or a login that could not be renewed. */
const char *session_fault(const struct session *);

/* True, once, when it is time for the jobs to look again. */
bool session_take_news(struct session *);

/* Each may be NULL. */
const char *session_token(const struct session *);
const char *session_candidate(const struct session *);
const char *session_mark(const struct session *);

struct consul_version session_version(const struct session *);
bool session_version_detected(const struct session *);
