/* Name lookup that does not block the loop, for clients other than libcurl. */
#pragma once

#include <ev.h>

#include "agent/runtime/calls.h"
#include "k8s/util/strlist.h"

/* Gets the numeric addresses in order of preference, or else an error. */
typedef void lookup_done_fn(void *aux, const struct strlist *addresses, const char *error);

/* Calls back from the loop, never at once.  It has no deadline of its own, but cancelling 'calls'
 * never waits for the resolver. */
void lookup_start(struct ev_loop *, const char *host, struct calls *, lookup_done_fn *, void *aux);

/* True for an IPv4 or IPv6 address, which needs no lookup. */
bool lookup_is_numeric(const char *host);
