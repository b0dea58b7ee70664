/* Tells when an idle HTTP/1.1 connection ends.  libcurl does not look at one until it is next
 * used, but a server sends nothing unasked, so whatever arrives is its goodbye. */
#pragma once

#include <ev.h>
#include <stdbool.h>

struct idle_close_watch {
    ev_io io; /* On a duplicate of the socket, which libcurl may close without telling us. */
    struct ev_loop *loop;
    void (*closed)(void *aux);
    void *aux;
};

void idle_close_watch_init(struct idle_close_watch *, struct ev_loop *, void (*closed)(void *aux),
                           void *aux);

/* Watches the 'socket' of a reply, unless that is -1.  It must not be armed already. */
void idle_close_watch_arm(struct idle_close_watch *, int socket);

/* Call before the connection is used again, and at the end.  Returns true if the connection had
 * ended just now, without the callback having run. */
bool idle_close_watch_disarm(struct idle_close_watch *);
