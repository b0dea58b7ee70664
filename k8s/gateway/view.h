/* Compact views of the Gateway API's objects.  Parsing never fails, and does not count on the
 * CRDs' schemas: what cannot be served is kept as a sentence that says why. */
#pragma once

#include "k8s/gateway/filters.h"
#include "k8s/objects/selector.h"
#include "k8s/objects/view.h"

#define GATEWAY_GROUP "gateway.networking.k8s.io"
#define GATEWAY_CONTROLLER "meshlet.io/consul"
#define ROUTES_LABEL "meshlet.io/routes"
#define EXTRA_PORTS_ANNOTATION "meshlet.io/extra-ports"

#define GATEWAY_MAX_EXTRA_PORTS 8
#define RULE_MAX_BACKENDS 256
#define BACKEND_MAX_WEIGHT 1000000

/* The first member of the views whose status we write. */
struct api_object {
    struct meta meta; /* Without labels or annotations. */
    int64_t generation;
    char *status; /* JSON text, which takes a twentieth of its tree; NULL if there is none. */
};

void api_object_parse(struct api_object *, json_object *);
void api_object_clear(struct api_object *);

struct gateway_class {
    struct api_object object;
    bool ours;
};

struct listener {
    char *name;
    char *hostname; /* HOSTNAME_ANY if it has none. */
    int port;

    /* Why it is not served; both zero if it is. */
    enum reason refusal_reason;
    char *refusal;
    bool conflicted;

    bool takes_routes;  /* HTTPRoute is among its kinds. */
    char *foreign_kind; /* One of its kinds that is not, or NULL. */

    enum listener_from {
        FROM_SAME,
        FROM_ALL,
        FROM_SELECTOR
    } from;
    struct selector *selector;
};

struct gateway {
    struct api_object object;
    char *class_name;
    struct listener *listeners;
    size_t n_listeners;

    /* Other ports that its clients may name in Host, as through a NodePort. */
    int extra_ports[GATEWAY_MAX_EXTRA_PORTS];
    size_t n_extra_ports;
    char *bad_extra_port; /* Why one was left out, or NULL. */
};

/* A ReferenceGrant, as far as it lets HTTPRoutes refer to Services. */
struct grant {
    struct meta meta;
    struct strlist namespaces;
    struct strlist services;
    bool all_services;
};

/* How a status ends its message while an earlier version of the route is served. */
#define STANDING_KEPT "what it had published stays in force"

/* What our status on a route says about one of its parents. */
enum route_standing {
    STANDING_NONE,
    STANDING_EARLIER, /* An earlier version of the route is in force there. */
    STANDING_CURRENT,
};

struct parent_ref {
    char *text; /* The reference as JSON, which the status repeats. */
    bool is_service;
    char *ns;
    char *key;     /* namespace/name */
    char *section; /* NULL for any. */
    int64_t port;  /* 0 for any. */
    enum route_standing standing;
};

struct backend_ref {
    char *foreign_kind; /* NULL for a Service. */
    char *ns;
    char *key;
    const char *name; /* Part of 'key'. */
    int64_t weight;
    int64_t port; /* 0 if it names none. */
};

struct rule {
    struct match *matches; /* At least one, unless they cannot be used. */
    size_t n_matches;
    struct backend_ref *backends;
    size_t n_backends;
    struct filters filters;
    char *fault;   /* Why it is not served.  What it still matches goes to the sink. */
    uint64_t hash; /* Of all the above. */
};

struct httproute {
    struct api_object object;
    unsigned references;
    uint64_t hash;              /* Of its UID, hostnames and rules. */
    struct parent_ref *parents; /* Only Gateways and Services, and each once. */
    size_t n_parents;
    struct strlist hostnames;
    char *bad_hostname; /* The first that is not valid, or NULL. */
    struct rule *rules; /* At least one. */
    size_t n_rules;
};

/* Keeps a view past its time in a cache.  httproute_view.destroy() lets go of it. */
struct httproute *httproute_ref(const struct httproute *);

extern const struct view_class gateway_class_view, gateway_view, grant_view, httproute_view;
