/* The canonical form of a service definition.  Consul reads one back with added fields and
 * defaults; this keeps only what we set, in one order, and is itself a valid registration. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* With 'core_only', also leaves out the proxy fields that config entries can fill in. */
json_object *definition_canonical(json_object *service, bool consul_namespaces, bool core_only);
