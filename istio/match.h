/* The matches of http routes. */
#pragma once

#include "k8s/json/js.h"

/* A replayed route's matches as Istio writes them.  The caller owns the array. */
json_object *match_from_step(json_object *replayed);

/* The matches for just those requests that both lists take; an empty 'outer' takes all.  The caller
 * owns the array, which is empty if there is no such request.  Returns NULL, and names the part in
 * '*conflict', if a regex meets another condition on one part, since Istio cannot ask for both. */
json_object *match_narrow(json_object *outer, json_object *inner, const char **conflict);
