/* What one pod's annotations and Services ask to have registered; builder.h works it out. */
#pragma once

#include "consul/registration/definition.h"
#include "consul/registration/options.h"
#include "k8s/objects/endpoints.h"

#define PROXY_SUFFIX "-sidecar-proxy"

enum pod_role {
    ROLE_PLAIN,  /* Not injected. */
    ROLE_MESH,   /* Injected, and ours to register. */
    ROLE_LEGACY, /* Injected, and registers itself: we keep only its TTL check. */
};

enum pod_role registration_role(const struct pod *);

/* True if the Service is labelled to have no instances. */
bool registration_ignores(const struct service *);

/* For a Kubernetes namespace; the caller frees it.  NULL with Consul namespaces off. */
char *registration_consul_namespace(const struct sync_options *, const char *ns);

/* Ownership, the name guard and init containers rest on these keys, so no tenant may set them. */
bool registration_owns_meta_key(const char *key);

/* Whether a Service of which the pod is an endpoint asks for an instance. */
enum service_choice {
    SERVICE_CHOSEN,
    SERVICE_IGNORED,
    SERVICE_NOT_OPTED_IN,
    SERVICE_OPTED_OUT,
    SERVICE_NOT_THE_ONE, /* The pod's annotation kubernetes-service names another. */
    SERVICE_NOT_LISTED,  /* In a multi-port pod's annotation connect-service. */
};

/* One instance, with its proxy if it has one. */
struct registration {
    char *id;                        /* The one that it would like. */
    const struct endpoint *endpoint; /* The Service that it stands for. */
    struct definition *service;      /* Of a legacy pod, only the name and the address. */
    struct definition *proxy;        /* NULL unless it is a mesh pod's. */
    bool http_listener_check;
    int64_t tcp_check_interval; /* 0 for no such check. */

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

/* Starts one, with a bare definition of its service.  Takes 'id' over. */
struct registration registration_start(const struct registration_input *, const struct endpoint *,
                                       char *id, const char *name);

/* Takes 'registration' over: into the items if it is 'valid', else its Service has failed. */
void registrations_add(struct registrations *, struct registration *, bool valid);
void registrations_clear(struct registrations *);
