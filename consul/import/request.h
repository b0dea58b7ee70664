/* A Service that asks to be filled from Consul's catalog. */
#pragma once

#include "consul/import/roster.h"
#include "consul/registration/options.h"
#include "k8s/objects/view.h"

#define IMPORT_ANNOTATION "meshlet.io/import"
#define IMPORT_TAG_ANNOTATION "meshlet.io/import-tag"
#define IMPORT_DATACENTER_ANNOTATION "meshlet.io/import-datacenter"
#define IMPORT_GRANT_ANNOTATION "meshlet.io/consul-imports"

struct import_request {
    struct meta meta;
    char *name;       /* In Consul, in lower case. */
    char *tag;        /* NULL for every instance. */
    char *datacenter; /* NULL for the agent's own. */
    bool publish_not_ready;
    bool serves[N_IP_FAMILIES]; /* Whether kube-proxy or cluster DNS would use such an address. */
    bool internal_local, external_local; /* Its traffic policies, where they apply. */

    /* Of the Service's first port. */
    char *port_name, *protocol, *app_protocol;
    int target_port; /* For an instance that has no port. */
    size_t n_ports;

    char *flaw; /* Why it cannot be served, whatever its Namespace grants; or NULL. */
};

/* Whether a Service, as JSON, is one; the view is only for those that are. */
bool import_is_requested(json_object *service);
extern const struct view_class import_request_view;

struct object_ref import_request_ref(const struct import_request *);

/* {"namespace", "name", "consul_name", "tag", "datacenter"}, which the caller owns. */
json_object *import_request_to_json(const struct import_request *);

/* Where its namespace's pods are registered; NULL with Consul namespaces off.  The caller frees it.
 */
char *import_consul_namespace(const struct import_request *, const struct sync_options *);

bool import_is_granted(const char *name, const struct namespace_info *);

/* Returns true if the Service may be filled, and otherwise files why not.  It also files what keeps
 * kube-proxy from using the endpoints. */
bool import_request_admit(const struct import_request *, const struct namespace_info *,
                          struct problems *);
