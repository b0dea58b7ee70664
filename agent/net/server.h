/* A small HTTP server: libmicrohttpd on the libev loop.  A connection carries one request, without
 * a body.  Clients are capped in number, size and time, and when there are too many the oldest
 * goes, so stuck ones cannot lock a probe out. */
#pragma once

#include <ev.h>
#include <stdint.h>

#include "agent/runtime/calls.h"

#define SERVER_MAX_CLIENTS 128

/* One request.  It lives until it is answered or 'calls' is cancelled, at its deadline. */
struct exchange {
    const char *method, *path; /* Only during the handler.  The path is unescaped. */
    struct calls calls;
};

/* Calls server_reply(), at once or from a callback in 'calls'. */
typedef void server_handler(void *aux, struct exchange *);

/* Takes over a listening socket.  A client has 'client_time' ms in all, to ask and to read the
 * answer.  Returns NULL if the system is out of resources. */
struct server *server_create(struct ev_loop *, int listener, int64_t client_time, server_handler *,
                             void *aux);
void server_destroy(struct server *);

void server_reply(struct exchange *, unsigned status, const char *content_type, const char *body);
