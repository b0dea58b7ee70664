/* A tick as Redis sees it: one script over all of this node's leases. */
#pragma once

#include "agent/lease/fsm.h"

/* Appends the command for the tick under way.  Its reply is what lease_fsm_answer() takes. */
void lease_script_command(const struct lease_fsm *, const char *prefix, struct strlist *words);

/* The caller frees these. */
char *lease_script_key(const char *prefix, const char *lease);
char *lease_script_channel(const char *prefix); /* Carries the names of released leases. */
