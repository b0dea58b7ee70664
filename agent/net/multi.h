/* A libcurl multi handle, with its sockets and timer on the libev loop.  Private to http.c. */
#pragma once

#include <curl/curl.h>

#include "agent/runtime/timer.h"

struct multi {
    CURLM *handle;
    struct timer timer;
    struct socket_watch *sockets;
    void (*progressed)(void *aux);
    void *aux;
};

/* 'progressed' runs each time libcurl has done some work and returned; it may close the handle. */
void multi_open(struct multi *, struct ev_loop *, int max_connections,
                void (*progressed)(void *aux), void *aux);

/* Drops its connections.  Remove the transfers first. */
void multi_close(struct multi *);
