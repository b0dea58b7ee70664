/* The catalog's part of "meshlet explain pod"; see catalog_follower_explain(). */
#pragma once

#include "agent/node/catalog/gates.h"

void catalog_explain(const struct catalog_sides *, const struct gates *, const char *pod_key,
                     json_object *explanation, struct calls *, explain_done_fn *, void *aux);
