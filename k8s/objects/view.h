/* Compact views of the core Kubernetes objects.  A parsed Pod takes up to 29 times its text, so
 * caches keep only these.  Views are immutable, and parsing never fails: the API server has
 * validated the object, and a field of the wrong type counts as absent. */
#pragma once

#include <stdint.h>

#include "k8s/objects/strmap.h"
#include "k8s/report/problem.h"

#define CONSUL_KEY(name) "consul.hashicorp.com/" name

#define SLICE_SERVICE_LABEL "kubernetes.io/service-name"
#define SLICE_MANAGER_LABEL "endpointslice.kubernetes.io/managed-by"
#define SLICE_CONTROLLER "endpointslice-controller.k8s.io"
#define SLICE_MESHLET "meshlet.io" /* Imported from Consul. */

/* A label selector. */
#define SLICES_NOT_DERIVED SLICE_MANAGER_LABEL " notin (" SLICE_CONTROLLER "," SLICE_MESHLET ")"

/* How a cache turns an object into what it keeps.  'parse' may keep a reference to its input. */
struct view_class {
    void *(*parse)(json_object *);
    void (*destroy)(void *);
};

/* Keeps the json_object itself, less its managedFields.  For the few objects that we edit. */
extern const struct view_class json_view;

/* The first member of each view below. */
struct meta {
    char *key;      /* "namespace/name", or "name" if cluster-scoped. */
    const char *ns; /* "" if cluster-scoped. */
    const char *name;
    const char *uid;     /* "" if a manifest has none. */
    const char *version; /* resourceVersion */
    int64_t created;
    bool deleting;
    struct strmap labels;
    struct strmap annotations; /* Consul's, meshlet's, and (but for Services) any short one. */
};

/* For other modules' views.  A NULL filter keeps everything. */
void meta_parse(struct meta *, json_object *object, strmap_filter *labels,
                strmap_filter *annotations);
void meta_clear(struct meta *);
strmap_filter view_keeps_annotation; /* The filter behind struct meta's annotations. */
struct object_ref meta_ref(const struct meta *, const char *api_version, const char *kind);

/* Older first, then by key. */
int meta_compare_age(const struct meta *, const struct meta *);

/* Returns a struct meta's 'key', which the caller frees.  'ns' may be NULL. */
char *object_key(const char *ns, const char *name);

/* A port's name or its number. */
struct port_ref {
    char *name; /* NULL if given by number. */
    int number;
};

struct named_port {
    char *name; /* "" if unnamed. */
    int number;
    char protocol; /* 'T'CP, 'U'DP or 'S'CTP. */
    int on_node;   /* A container's hostPort or a Service's nodePort; or 0. */
};

enum probe_kind {
    PROBE_LIVENESS,
    PROBE_READINESS,
    PROBE_STARTUP,
    N_PROBES
};

struct http_probe {
    char *path; /* NULL if there is no such probe, or it is not an httpGet. */
    struct port_ref port;
};

struct container {
    char *name;
    struct named_port *ports;
    size_t n_ports;
    struct http_probe probes[N_PROBES];
};

/* A pod's containers in order, then its native sidecars. */
struct containers {
    struct container *items;
    size_t count;
};

/* Both return the number of the port called 'name', or 0.  A 'protocol' of 0 takes any. */
int container_port(const struct container *, const char *name, char protocol);
int containers_port(const struct containers *, const char *name, char protocol);

#define GATE_CONDITION "meshlet.io/registered"

/* Our readiness gate.  All zeroes for a pod that does not list it. */
struct pod_gate {
    bool listed;
    bool open;
    char *reason, *message; /* Of the condition; NULL while there is none. */
    int64_t since;          /* Its lastTransitionTime, or 0. */
};

struct pod {
    struct meta meta;
    char *node;
    char *ip;                /* NULL until it has one. */
    char *host_ip;           /* Likewise. */
    bool ready;              /* The Ready condition alone. */
    bool ready_but_for_gate; /* The same, as it would be if our gate were open. */
    bool finished;           /* Succeeded or Failed. */
    bool redirects_traffic;  /* An init container's command has "redirect-traffic". */
    char *replica_set;       /* Its controller, if that is a ReplicaSet; else NULL. */
    struct containers containers;

    struct pod_gate gate;

    /* The annotation original-pod is large, so it is kept only in this form. */
    bool has_original;
    struct containers original;
    char *original_error; /* Why it did not parse, or NULL. */
};

struct service_port {
    struct named_port port;
    struct port_ref target; /* The port's own number if the Service gives none. */
    char *app_protocol;     /* May be NULL. */
};

struct service {
    struct meta meta; /* Of the labels, only Consul's. */
    struct strmap selector;
    char *cluster_ip; /* NULL if headless or not yet given. */
    bool external_name;
    bool publish_not_ready;
    struct service_port *ports;
    size_t n_ports;
};

struct namespace_info {
    struct meta meta;
};

/* A slice's entry that refers to a Pod of its own namespace. */
struct slice_entry {
    char *pod;
    char *uid; /* NULL to match by name. */
    bool ready;
};

struct slice {
    struct meta meta;
    const char *service; /* NULL if it has no such label. */
    bool derived;        /* Made by the EndpointSlice controller or by us, so never looked at. */
    struct named_port *ports;
    size_t n_ports;
    struct slice_entry *entries;
    size_t n_entries;
};

extern const struct view_class pod_view, service_view, namespace_view, slice_view;

struct object_ref pod_ref(const struct pod *);
struct object_ref service_ref(const struct service *);

/* True if the pod has an IP and has not finished. */
bool pod_is_addressable(const struct pod *);
