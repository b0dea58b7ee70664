/* A set of calls in flight.  Whoever starts a call names a set, and cancels the set before freeing
 * what its callbacks use; so nobody keeps a handle that could dangle. */
#pragma once

#include <stdbool.h>

/* All zeroes is empty.  It must not move while it has calls. */
struct calls {
    struct call *list;
};

/* Ends every call without running its callback.  Safe inside any callback. */
void calls_cancel(struct calls *);
bool calls_busy(const struct calls *);

/* For clients, which embed this in their own record of a call. */
struct call {
    struct call *prev, *next;
    struct calls *set;
    void (*cancel)(struct call *); /* Runs after it has left the set. */
};

void call_join(struct call *, struct calls *, void (*cancel)(struct call *));
void call_leave(struct call *); /* Before running the callback.  Harmless twice. */
