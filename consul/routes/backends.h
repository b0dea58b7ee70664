/* Where each rule of a route sends its requests. */
#pragma once

#include "consul/routes/emitter.h"
#include "consul/routes/protocols.h"
#include "consul/routes/verdict.h"

struct backends *backends_create(const struct route_inputs *, struct claims *, struct protocols *);
void backends_destroy(struct backends *);

/* Checks that the route's references are permitted, and exist. */
void backends_check(struct backends *, const struct httproute *, struct finding *resolved);

/* Claims their names; 'provisional' if the catalog may yet refuse the route's parent. */
void backends_claim(struct backends *, const struct httproute *, bool provisional);

/* Fills in the destinations and uses of a route that has made its claims, has the parent's emitter
 * make what they need, and tells the attachment what it finds. */
void backends_resolve(struct backends *, struct table_route *, struct emitter *,
                      struct attachment *);
