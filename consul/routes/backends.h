/* Where each rule of a route sends its requests. */
#pragma once

#include "consul/routes/emitter.h"

struct backends *backends_create(const struct route_inputs *, struct claims *);
void backends_destroy(struct backends *);

/* Checks that the route's references are permitted, and exist. */
void backends_check(const struct backends *, const struct httproute *, struct finding *resolved);

/* Claims their names; 'provisional' if the catalog may yet refuse the route's parent. */
void backends_claim(struct backends *, const struct httproute *, bool provisional);

/* What backends_resolve() has to say. */
struct backends_report {
    struct finding *resolved;
    bool *waiting;         /* Set if the catalog could yet change the result. */
    struct strlist *trace; /* Gets a sentence for each rule, unless it is NULL. */
};

/* Fills in the destinations and uses of a route that has made its claims, and has the parent's
 * emitter make what they need. */
void backends_resolve(struct backends *, struct table_route *, struct emitter *,
                      const struct backends_report *);
