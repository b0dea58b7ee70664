/* Tells when an idle HTTP/1.1 connection ends.  libcurl does not look at one until it is next
 * used, but a server sends nothing unasked, so whatever arrives is its goodbye. */
#pragma once

#include <ev.h>
#include <stdbool.h>

struct tripwire {
    ev_io io; /* On a duplicate of the socket, which libcurl may close without telling us. */
    struct ev_loop *loop;
    void (*tripped)(void *aux);
    void *aux;
};

void tripwire_init(struct tripwire *, struct ev_loop *, void (*tripped)(void *aux), void *aux);

/* Watches the 'socket' of a reply, unless that is -1.  It must not be armed already. */
void tripwire_arm(struct tripwire *, int socket);

/* Call before the connection is used again, and at the end.  Returns true if the connection had
 * ended just now, without the callback having run. */
bool tripwire_disarm(struct tripwire *);
