/* What the compiler has decided about a route. */
#pragma once

#include "k8s/gateway/finding.h"
#include "k8s/gateway/view.h"

/* What became of one of a route's parentRefs. */
struct attachment {
    char *ref;                        /* As JSON text. */
    char *label;                      /* Gateway/ns/name[/section] */
    const struct plan_parent *parent; /* NULL unless accepted. */
    struct finding accepted, resolved, rules;
    struct warnings warnings;
    bool waiting;
    struct httproute *served; /* A reference to the version that is served there, or NULL. */
    bool is_kept;             /* It is over budget, and what it had published stays. */
    struct strlist hosts;     /* hostname:port, on a Gateway. */
    struct strlist trace;     /* One sentence for each rule, if the route is traced. */
};

struct route_verdict {
    struct attachment *attachments;
    size_t count;
};

void route_verdict_destroy(void *);
