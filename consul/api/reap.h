/* Which ACL tokens were left behind by mesh pods.  A pod's init container logs in with the Meta
 * pod=NAMESPACE/NAME, and Consul keeps that, as JSON, in the token's description. */
#pragma once

#include <json-c/json.h>

#include "k8s/util/scalar.h"

/* Younger tokens are spared. */
#define REAP_MIN_AGE SECONDS(600)

/* Takes an item of /v1/acl/tokens.  If the token may go once its pod has, returns "namespace/name",
 * which the caller frees; else NULL. */
char *reap_pod_of(json_object *token, const char *auth_method, int64_t wall);

/* True if the token, which reap_pod_of() has accepted, was an earlier pod's of the same name. */
bool reap_is_of_former_pod(json_object *token, json_object *pod);
