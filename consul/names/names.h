/* The names that nobody may have, and those that a Namespace grants.  ruling.h has the whole rule.
 */
#pragma once

#include "k8s/objects/view.h"

#define NAMES_ANNOTATION "meshlet.io/consul-names"

bool name_is_reserved(const char *name);

/* True if this annotation of the Namespace (which may be NULL) lists the name, or "*". */
bool name_is_listed(const char *name, const struct namespace_info *, const char *annotation);

/* True if the Namespace (which may be NULL) lists the name, so the catalog need not be read. */
bool name_is_granted(const char *name, const struct namespace_info *);
