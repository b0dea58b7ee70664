/* Services that can give no instance, and routes that lead nowhere. */
#pragma once

#include "consul/doctor/examine-pods.h"

#define IMPORT_ANNOTATION "meshlet.io/import"

void examine_services(const struct snapshot *, struct symptoms *, const struct pod_tally *);

/* The Consul name that a Service stands for while it has no pods to say otherwise.  The caller
 * frees both it and its catalog_copy_key(). */
char *examine_usual_name(const struct snapshot *, const char *ns, const char *name, char **key);
