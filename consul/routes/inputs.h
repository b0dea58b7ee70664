/* All that routes are compiled from. */
#pragma once

#include "consul/api/version.h"
#include "consul/entries/cache.h"
#include "consul/names/claim.h"
#include "k8s/gateway/view.h"
#include "k8s/util/text.h"

struct census;

struct route_inputs {
    /* Views, by key. */
    const struct dict *classes, *gateways, *routes, *services, *namespaces;
    const struct dict *grants, *policies; /* Both of struct grant. */

    /* The namespaces with objects that cannot be read, and that Consul's entries may rest on.  Each
     * may be NULL. */
    const struct dict *unknown_routes, *unknown_services, *unknown_grants;

    /* Gives a namespace's census, or NULL while its pods are not known. */
    struct census *(*census)(void *aux, const char *ns);
    void *census_aux;

    struct entry_owner owner;
    struct consul_version version;
    bool mirrors_namespaces; /* Consul namespaces are mirrored, which routes cannot follow. */
    bool unmatched_to_parent;
    bool transparent_proxy; /* Pods may use it. */
    bool namespace_suffix;  /* Plain pods' names end in their namespace. */

    const struct entry_cache *entry_cache; /* NULL counts as empty. */
    const struct entry_cache *replica;     /* In a secondary datacenter, its own copy; else NULL. */
    struct name_guard names;
    const char *consul_ns; /* NULL with Consul namespaces off. */

    /* How many bytes of routers one run may build for one namespace, so that the loop is not held
     * up; 0 for any number. */
    size_t build_limit;

    const char *traced; /* The key of a route to explain, or NULL. */
};

static inline bool
namespace_is_among(const struct dict *namespaces, const char *ns)
{
    return namespaces && dict_has(namespaces, ns);
}

/* The Consul name that a Service goes by, unless its pods say otherwise. */
static inline const char *
service_consul_name(const struct service *service)
{
    return str_or(strmap_get(&service->meta.annotations, CONSUL_KEY("service-name")),
                  service->meta.name);
}
