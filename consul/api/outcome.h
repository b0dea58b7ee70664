/* The one reading of Consul's status codes and errors. */
#pragma once

#include "k8s/util/outcome.h"

/* 'status' is 0 if there was no whole reply.  'error' is NULL for a 2xx, and otherwise holds
 * Consul's words.  A lost "cas" is a 200, which only its caller can tell by the body. */
enum outcome consul_outcome(int status, const char *error);
