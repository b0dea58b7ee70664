/* Makes the config entries of one parent. */
#pragma once

#include "consul/entries/batch.h"
#include "consul/routes/claims.h"
#include "consul/routes/subsets.h"
#include "consul/routes/tables.h"
#include "consul/routes/weights.h"

/* The emitter borrows all of this. */
struct emitter_spec {
    const struct route_inputs *inputs;
    const struct dict *previous; /* The last plan's entries, or NULL. */
    struct dict *entries;        /* This plan's, which holds what is made... */
    struct entry_batch *batch;   /* ...and the parent's list of it.  If NULL, nothing is made. */
    struct dict *kept;           /* Gets the keys of the entries that are to stay as they are. */
    size_t *built;               /* Counts towards the build limit. */

    const char *id;
    const struct claim *claim; /* To the parent's name. */
    const char *protocol;
    const struct gateway *gateway; /* NULL for a Service. */
    struct subsets *subsets;
};

struct emitter *emitter_create(const struct emitter_spec *);
void emitter_destroy(struct emitter *);

const char *emitter_protocol(const struct emitter *);

/* The service without instances that gets the requests which have nowhere to go. */
const char *emitter_sink(const struct emitter *);

/* Gives the service the parent's protocol.  Returns Consul's refusal of that, if it has refused. */
const char *emitter_add_defaults(struct emitter *, const char *name);

/* Has the service's resolver hold a subset of pods in 'ns'.  Returns false if that is someone
 * else's, and the parent is a Gateway: its other routes must not wait for it, as a Service's do. */
bool emitter_add_subset(struct emitter *, struct destination, const char *ns, const char *filter);

/* The same for a subset that nothing leads to: it is there only if the resolver is anyway. */
void emitter_offer_subset(struct emitter *, struct destination, const char *ns, const char *filter);

/* Returns the splitter's name, which lasts as long as the plan. */
const char *emitter_add_splitter(struct emitter *, const struct shares *);

/* Makes the resolvers, routers and ingress-gateway, and puts the batch in order.  Returns false if
 * the build limit has left some of them for another run. */
bool emitter_finish(struct emitter *, struct tables *);
