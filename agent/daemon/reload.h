/* Reloads the settings files, when they change and on request.  Files that are refused, and keys
 * that await a restart, stand as problems of the Node. */
#pragma once

#include "agent/daemon/agent.h"

struct reloader *reloader_create(struct agent *);
void reloader_destroy(struct reloader *);

/* Reloads now, and returns {"ok", "changed": [{"key", "value", "source"}], "needs_restart": [keys],
 * "errors": [lines]}, which the caller owns. */
json_object *reloader_run(struct reloader *);
