/* What one pod's annotations and Services ask to have registered.
 *
 * This looks at neither the namespace lists nor sync.mesh, nor at what Consul holds: whether a
 * registration may be made, and under which ID, is decided in sync.h. */
#pragma once

#include "consul/registration/check.h"
#include "consul/registration/options.h"
#include "k8s/objects/endpoints.h"

#define META_SYNCED_BY "synced-by"
#define META_SYNCED_WITH "synced-with"
#define META_POD_UID "pod-uid"
#define MESHLET_OWNER "meshlet"
#define CONSUL_K8S_OWNER "consul-k8s-endpoints-controller"
#define PROXY_SUFFIX "-sidecar-proxy"

enum pod_role {
    ROLE_PLAIN,  /* Not injected. */
    ROLE_MESH,   /* Injected, and ours to register. */
    ROLE_LEGACY, /* Injected, and registers itself: we keep only its TTL check. */
};

enum pod_role registration_role(const struct pod *);

/* True if the Service is labelled to have no instances. */
bool service_is_ignored(const struct service *);

/* Ownership, the name guard and init containers rest on these keys, so a tenant may not set them.
 */
bool registration_owns_meta_key(const char *key);

/* One instance, with its proxy if it has one. */
struct registration {
    char *id;
    char *name;
    char *consul_namespace;          /* NULL with Consul namespaces off. */
    const struct endpoint *endpoint; /* The Service that it stands for. */

    /* Bodies for /v1/agent/service/register.  A plain pod has no proxy; a legacy pod has neither.
     * The TTL check is Checks[0] of 'service'.  The two share one Meta, which has room for
     * META_SYNCED_WITH, and one Tags. */
    json_object *service;
    json_object *proxy;

    /* An upstream, as written, that is valid only with a mesh gateway; or NULL. */
    char *gateway_upstream;
};

struct registrations {
    struct registration *items;
    size_t count;

    /* The Services for which a problem left us without a registration.  What the pod has in
     * Consul for them stays. */
    struct strlist failed;
};

#define AUTO_REGISTRATIONS __attribute__((cleanup(registrations_clear)))

struct registration_input {
    const struct sync_options *options;
    const struct pod *pod;
    const struct namespace_info *ns; /* May be NULL. */
    const struct endpoints *endpoints;

    /* Services under which the pod is registered now.  When several Services give one ID, one of
     * these stands for it; else the first by name.  May be NULL. */
    const struct strlist *current_services;

    bool ns_unknown; /* 'ns' is NULL although the Namespace exists. */
};

/* The result borrows from 'endpoints'.  A problem need not mean that nothing is registered. */
struct registrations registrations_build(const struct registration_input *, struct problems *);
void registrations_clear(struct registrations *);

/* Moves a registration, its proxy and their checks to the service ID 'id'. */
void registration_rename(struct registration *, const struct pod *, const char *id);
