/* The one reading of the API server's status codes. */
#pragma once

#include <json-c/json.h>

#include "k8s/util/outcome.h"

/* 'status' is 0 if there was no whole reply.  'body' is the reply's Status object, and 'name' that
 * of the object asked about; either may be NULL. */
enum outcome kube_outcome(int status, json_object *body, const char *name);
