/* Reloads the settings files, when they change and on request.  Files that are refused, and keys
 * that await a restart, stand as problems of the Node. */
#pragma once

#include "agent/job/job.h"

struct reloader *reloader_create(const struct job_context *);
void reloader_destroy(struct reloader *);

/* Reloads now, and returns {"ok", "changed": [{"key", "value", "source"}], "needs_restart": [keys],
 * "errors": [lines]}, which the caller owns. */
json_object *reloader_run(struct reloader *);
