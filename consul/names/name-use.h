/* Who has instances of one name in Consul's catalog. */
#pragma once

#include "k8s/util/strlist.h"

/* All zeroes means nobody.  Both lists hold Kubernetes namespaces, sorted; "" stands for VMs and
 * the like. */
struct name_use {
    struct strlist namespaces;
    struct strlist except_gateways; /* Those with an instance that is no ingress gateway. */
    bool partial;                   /* Consul says that ACLs hide further instances. */
};

/* Adds the instances in a reply of /v1/catalog/service/<name>.  Returns false unless it is one. */
bool name_use_read(struct name_use *, const char *reply, size_t length);

/* Adds the users of 'other'. */
void name_use_extend(struct name_use *, const struct name_use *other);

bool name_use_equal(const struct name_use *, const struct name_use *);
void name_use_clear(struct name_use *);
