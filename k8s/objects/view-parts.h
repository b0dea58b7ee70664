/* Private to view.c and view-pod.c. */
#pragma once

#include "k8s/objects/view.h"

#define ORIGINAL_POD CONSUL_KEY("original-pod")

strmap_filter view_keeps_annotation;

struct named_port view_named_port(json_object *, const char *number_field);
struct named_port *view_named_ports(json_object *array, const char *number_field, size_t *count);
void view_free_ports(struct named_port *, size_t count);
struct port_ref view_port_ref(json_object *);
