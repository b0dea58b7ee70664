/* Between the files of the manifest reader. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* For struct yaml_handler: true where Kubernetes wants a string. */
bool manifest_field_is_text(const char *parent, const char *key);

/* Gives each field that meshlet reads its proper type, and drops bulky ones that it never reads.
 * Returns NULL, or what is wrong with a field, which the caller frees. */
char *manifest_conform(json_object *);

/* A new array of the EndpointSlices that Kubernetes would make of these Endpoints. */
json_object *manifest_mirror_endpoints(json_object *endpoints);
