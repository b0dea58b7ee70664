/* The little of an HTTPRoute that a look at the whole cluster needs.  The verdict is the one that
 * the routes job has published in its status. */
#pragma once

#include <json-c/json.h>

/* Returns {"kind", "metadata", "parents", "backends", "ours", "stale", "faults"}, which the caller
 * owns.  "parents" and "backends" have the keys of Services; a backend of weight 0 is left out.
 * Each fault is {"type", "reason", "message"}. */
json_object *route_summarize(json_object *route);
