/* The routes of the status socket and of status.listen.  docs/commands.md describes them. */
#pragma once

#include "agent/daemon/agent.h"
#include "agent/daemon/reload.h"

/* Returns NULL, and a message that the caller frees, if it cannot listen. */
struct api *api_create(struct agent *, struct reloader *, char **error);
void api_destroy(struct api *); /* Before the agent. */
