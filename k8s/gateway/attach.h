/* On which of a Gateway's listeners, and for which hostnames, a route lands. */
#pragma once

#include "k8s/gateway/finding.h"
#include "k8s/gateway/view.h"

/* It borrows from the Gateway and the route. */
struct landing {
    const struct listener *listener;
    const char *hostname;
};

struct landings {
    struct landing *items; /* The caller frees the array. */
    size_t count;
};

/* If the route lands nowhere, 'accepted' says why.  'namespaces' has their views, by name. */
struct landings attach_route(const struct httproute *, const struct parent_ref *,
                             const struct gateway *, const struct dict *namespaces,
                             struct finding *accepted);

/* A request belongs to the most specific listener that takes it, and to that one alone.  True if
 * that is another for all the landing's requests. */
bool attach_is_shadowed(const struct gateway *, const struct landing *);
