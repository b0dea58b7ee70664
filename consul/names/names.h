/* Whose name is it: keeps a tenant from registering, or routing, as another's service. */
#pragma once

#include "consul/names/name-use.h"
#include "k8s/objects/view.h"

#define NAMES_ANNOTATION "meshlet.io/consul-names"

/* Superseded by name_use_read(). */
void name_use_add(struct name_use *, json_object *catalog_item);

bool name_is_reserved(const char *name);

/* True if the Namespace (which may be NULL) lists the name, so the catalog need not be read. */
bool name_is_granted(const char *name, const struct namespace_info *);

/* Returns NULL if 'ns' may newly use 'name'; else why not, which the caller frees.  'object'
 * is that Namespace or NULL.  With a NULL 'use', only reserved names are refused. */
char *name_refusal(const char *name, const char *ns, const struct namespace_info *object,
                   const struct name_use *use);
