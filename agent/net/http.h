/* An HTTP client for one server: libcurl's multi interface on the libev loop.  Callbacks run from
 * the loop, never inside libcurl or http_send(), so they may start and cancel calls freely. */
#pragma once

#include <ev.h>
#include <stdint.h>

#include "agent/runtime/calls.h"
#include "k8s/util/strlist.h"

/* PEM, in a file or in memory.  Both may be NULL or "". */
struct pem {
    const char *file;
    const char *data;
};

struct http_server {
    const char *url;         /* Scheme, host, port and any path prefix. */
    const char *unix_socket; /* If set, connect here instead. */
    struct pem ca;           /* If set, the only CA that is trusted.  Read at each connect. */
    struct pem cert, key;
    const char *tls_server_name;
    bool insecure;
    bool multiplex;      /* Share one HTTP/2 connection where the server can. */
    bool use_proxy;      /* Obey https_proxy and no_proxy. */
    int max_connections; /* Further calls wait.  0 is no limit. */
    bool stay_connected; /* Else its connections are closed after 15 s without a call. */
};

struct http_reply {
    int status;        /* 0 if there was no whole reply. */
    const char *error; /* The cause, if 'status' is 0; else NULL. */
    bool timed_out;
    bool multiplexed; /* It came over HTTP/2. */
    const char *body; /* Terminated.  Empty if it went to 'receive'. */
    size_t length;
    int64_t retry_after; /* ms, or 0. */
    uint64_t index;      /* X-Consul-Index, or 0. */
    bool filtered;       /* X-Consul-Results-Filtered-By-ACLs */
    int socket;          /* The connection, if it is kept for the next call; else -1. */
};

struct http_request {
    const char *method; /* GET if NULL. */
    const char *path;   /* With its query, already escaped. */
    const struct strlist *headers;
    const char *body;
    const char *content_type; /* application/json if NULL. */
    int64_t timeout;          /* For the whole call; 10 s if 0. */
    size_t max_body;          /* A little over JS_MAX_BYTES if 0.  Not for 'receive'. */

    /* If set, gets a 200's body as it arrives, after one empty call for the headers. */
    void (*receive)(void *aux, const char *bytes, size_t length);
    void (*done)(void *aux, const struct http_reply *);
    void (*release)(void *aux); /* If set, called last, whether done or cancelled. */
    void *aux;
};

/* Copies what it needs of its arguments. */
struct http *http_create(struct ev_loop *, const struct http_server *);
void http_destroy(struct http *); /* Cancels what is in flight.  Not from its own callbacks. */

/* Another client of the same server, with connections of its own.  Destroy it before 'first'. */
struct http *http_create_sibling(const struct http *first);

size_t http_in_flight(const struct http *);

void http_send(struct http *, struct calls *, const struct http_request *);

/* Since when nothing has arrived on the quietest HTTP/2 connection that carries a stream; or NEVER.
 * There can be several: after a GOAWAY the streams stay, while new calls take a new connection. */
int64_t http_silent_since(const struct http *);

/* Fails, with 'why', the streams whose HTTP/2 connection has been silent since before 'when'.
 * Returns their number. */
size_t http_end_silent(struct http *, int64_t when, const char *why);

/* Fails every call with 'why' and drops all connections.  A retry would otherwise rejoin the
 * connection that has stalled. */
void http_reset(struct http *, const char *why);
