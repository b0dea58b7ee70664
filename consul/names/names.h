/* Whose name is it: keeps a tenant from registering, or routing, as another's service. */
#pragma once

#include "k8s/objects/view.h"
#include "k8s/util/strlist.h"

#define NAMES_ANNOTATION "meshlet.io/consul-names"

/* Who has instances of one name in the catalog.  All zeroes means nobody. */
struct name_use {
    struct strlist namespaces; /* Kubernetes namespaces; "" stands for VMs and the like. */
};

/* Counts one item of /v1/catalog/service/<name>. */
void name_use_add(struct name_use *, json_object *catalog_item);
void name_use_clear(struct name_use *);

bool name_is_reserved(const char *name);

/* True if the Namespace (which may be NULL) lists the name, so the catalog need not be read. */
bool name_is_granted(const char *name, const struct namespace_info *);

/* Returns NULL if 'ns' may newly use 'name'; else why not, which the caller frees.  'object'
 * is that Namespace or NULL.  With a NULL 'use', only reserved names are refused. */
char *name_refusal(const char *name, const char *ns, const struct namespace_info *object,
                   const struct name_use *use);
