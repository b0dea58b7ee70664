/* List and watch as a state machine: what happened and the time go in, and the next request and
 * when to send it come out. */
#pragma once

#include <stdbool.h>

#include "k8s/util/backoff.h"
#include "k8s/util/text.h"

struct watch {
    struct rng rng;
    bool consistent; /* Always list from etcd. */

    /* The owner sets this where a watch has a connection to itself, as under HTTP/1.1.  No probe
     * can tell whether that one lives, so each watch is short enough for its end to. */
    bool brief;

    bool listing;   /* The next request is a list. */
    char *version;  /* The last resourceVersion seen, or NULL. */
    char *page;     /* The list's continue token, or NULL. */
    bool from_etcd; /* This list must not rely on 'version'. */

    int64_t audit_at; /* When to list although the watch seems well, or NEVER. */

    bool connected; /* This request has been answered with a 200. */
    bool progressed;
    int64_t sent_at;
    int64_t asked_for; /* Its timeoutSeconds, in ms. */
    struct backoff backoff;

    /* Counted apart: a server says 429 and 503 while it starts, and the tries that found it down
     * must not make us wait as for one that has long been overloaded. */
    struct backoff overload;
    struct backoff denial; /* It also says 403, until it has read its roles. */
};

void watch_init(struct watch *, bool consistent, struct rng);
void watch_clear(struct watch *);

/* Appends the next request's query.  Returns how long the request may take. */
int64_t watch_request(struct watch *, int64_t now, struct text *query);

void watch_connected(struct watch *);

/* How many requests in a row have failed. */
unsigned watch_failures(const struct watch *);

/* An event or a bookmark has been taken in. */
void watch_advanced(struct watch *, const char *version);

/* Each of these ends a request, and returns how long to wait before the next. */

/* A whole page has arrived.  An empty 'page' ends the list. */
int64_t watch_listed(struct watch *, const char *version, const char *page);

/* The server has ended the stream. */
int64_t watch_ended(struct watch *, int64_t now);

/* 'status' is the reply's or an ERROR event's, or 0 if the reply was cut, garbled or absent. */
int64_t watch_failed(struct watch *, int64_t now, int status, int64_t retry_after);
