/* Makes an object from a file into what an API server would have made of it. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* For struct yaml_handler: true where Kubernetes wants a string. */
bool conform_field_is_text(const char *parent, const char *key);

/* Gives each field that meshlet reads its proper type, and drops bulky ones that it never reads.
 * Returns NULL, or what is wrong with a field, which the caller frees. */
char *conform_object(json_object *);

/* A new array of the EndpointSlices that Kubernetes would make of these Endpoints. */
json_object *conform_endpoints(json_object *endpoints);
