/* Which namespaces meshlet works in. */
#pragma once

#include "k8s/util/strlist.h"

enum namespace_scope {
    SCOPE_IN,
    SCOPE_SYSTEM, /* Always out. */
    SCOPE_DENIED,
    SCOPE_NOT_ALLOWED,
};

/* Either list may hold "*". */
enum namespace_scope namespace_scope(const char *ns, const struct strlist *allow,
                                     const struct strlist *deny);
