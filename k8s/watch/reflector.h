/* Turns the bytes of list and watch replies into a store's content, one object at a time.  Its
 * owner sends the requests that it asks for, and feeds it what comes back. */
#pragma once

#include "k8s/watch/freshness.h"
#include "k8s/watch/store.h"
#include "k8s/watch/watch.h"

struct reflector {
    /* The owner sets these, with watch_init(), and the store's view and callback. */
    const char *api_version, *kind; /* A list's items lack them. */
    struct watch watch;
    struct store store;

    enum freshness freshness;
    bool unserved; /* Since reflector_empty(). */

    struct json_stream *stream;
    struct text line;
    int fault_status; /* An ERROR event's code. */
    char *fault;      /* What is wrong with this reply, or NULL. */
};

/* Starts a request: see watch_request(). */
int64_t reflector_request(struct reflector *, int64_t now, struct text *query);

/* Takes part of a 200's body.  Returns false if the rest is of no use: end the request. */
bool reflector_feed(struct reflector *, const char *bytes, size_t length);

struct reflector_end {
    int64_t delay;     /* Until the next request. */
    int status;        /* 200, or why it failed: see watch_failed(). */
    const char *fault; /* If a 200 had a bad body, what was wrong.  Valid until the next request. */
};

/* Ends a request.  'status' is 0 if there was no whole reply. */
struct reflector_end reflector_finish(struct reflector *, int64_t now, int status,
                                      int64_t retry_after);

/* Discovery has shown that the kind is not served, so nothing of it exists. */
void reflector_empty(struct reflector *);

/* After that, the kind has come to be served, though it has not been listed. */
void reflector_forget(struct reflector *);

void reflector_clear(struct reflector *);
