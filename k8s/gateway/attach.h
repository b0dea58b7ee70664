/* On which of a Gateway's listeners, and for which hostnames, a route lands. */
#pragma once

#include "k8s/gateway/finding.h"
#include "k8s/gateway/view.h"

/* It borrows from the Gateway and the route. */
struct landing {
    const struct listener *listener;
    const char *hostname;
    bool shadowed; /* Set by attach_find_shadows(). */
};

struct landings {
    struct landing *items; /* The caller frees the array. */
    size_t count;
};

/* If the route lands nowhere, 'accepted' says why.  'namespaces' has their views, by name. */
struct landings attach_route(const struct httproute *, const struct parent_ref *,
                             const struct gateway *, const struct dict *namespaces,
                             struct finding *accepted);

/* A request belongs to the most specific listener that takes it, and to that one alone.  Marks the
 * landings for all of whose requests that is another. */
void attach_find_shadows(const struct gateway *, struct landings *);
