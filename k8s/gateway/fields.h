/* The fields that an HTTPRoute may have.  An API server refuses or drops any other, but in a file
 * one passes unseen: "match" for "matches" makes a rule take every request. */
#pragma once

#include <json-c/json.h>

#include "k8s/report/problem.h"

/* Files a problem for each of the route's first unknown fields.  Returns false if there is one. */
bool httproute_check_fields(json_object *route, struct problems *);
