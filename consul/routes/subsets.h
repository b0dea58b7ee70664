/* The subsets that a plan's routes lead to, gathered by service: each becomes one service-resolver,
 * which all the parents that use it share. */
#pragma once

#include "consul/entries/cache.h"

/* The cache may be NULL. */
struct subsets *subsets_create(const struct entry_cache *);
void subsets_destroy(struct subsets *);

/* 'ns' is the namespace of the pods.  It borrows that and 'service'. */
void subsets_add(struct subsets *, const char *service, const char *ns, const char *subset,
                 const char *filter);

struct subset_list {
    const char *service, *ns;
    struct strmap filters; /* By subset. */
    uint64_t hash;         /* Of all this. */
};

/* Call it once all are added.  Subsets that Consul's entries still name are kept as they are. */
const struct subset_list *subsets_of(struct subsets *, const char *service);
