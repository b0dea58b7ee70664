/* Which Services the ReferenceGrants open to which namespaces' routes. */
#pragma once

#include "k8s/gateway/view.h"

struct grant_index *grant_index_create(void);
void grant_index_destroy(struct grant_index *);

/* Borrows a cache of struct grant.  Add all before asking. */
void grant_index_add(struct grant_index *, const struct dict *grants);

bool grant_index_permits(struct grant_index *, const char *route_ns, const struct backend_ref *);
