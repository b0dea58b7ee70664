/* A tick as Redis sees it: one script over all of this node's leases. */
#pragma once

#include "agent/lease/fsm.h"

/* Appends the command for the tick under way.  Its reply is what machine_answer() takes. */
void script_command(const struct machine *, const char *prefix, struct strlist *words);

/* The caller frees these. */
char *script_key(const char *prefix, const char *lease);
char *script_channel(const char *prefix); /* Carries the names of released leases. */
