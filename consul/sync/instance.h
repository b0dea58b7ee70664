/* One service instance on the Consul agent, or one that we want there.  It has the same form
 * whether it was read from the agent's list or made from a registration, so the two compare.
 *
 *                 the servers             Consul takes
 *                 allow it                the registration
 *   --> RESERVED ------------> CLAIMED ------------------> LIVE <-- a list shows it
 *          |                        |                       ^|
 *          |                        |             the pod's ||  the pod asks for what cannot be
 *          |                        |          wish is good ||  had, or its inputs are unknown
 *          |                        |                       |v
 *          |                        |       LOST <-------- HELD     LIVE and HELD become LOST when
 *          |    no longer wanted    |        | `--> LIVE    |       a list lacks them, and LEAVING
 *          v                        v        v              v       when they are no longer wanted
 *          `--------------------> (dropped) <----------- LEAVING
 *                                             deregistered
 *
 * A plan names each instance's next state (plan.h).  Lists and replies make the other moves. */
#pragma once

#include "consul/registration/check.h"
#include "consul/registration/registration.h"
#include "consul/sync/refusal.h"

enum instance_state {
    INSTANCE_RESERVED, /* The ID is kept for a pod while Consul's servers are asked. */
    INSTANCE_CLAIMED,  /* It is the pod's, and yet to be written. */
    INSTANCE_LOST,     /* It has been in Consul, so putting it back is nothing new. */

    /* These are in Consul. */
    INSTANCE_LIVE,    /* It follows what its pod asks for; or it is not ours. */
    INSTANCE_HELD,    /* It stays as it is, but for its health. */
    INSTANCE_LEAVING, /* It is to be removed. */
};

enum instance_owner {
    OWNER_OTHER,
    OWNER_MESHLET,
    OWNER_CONSUL_K8S, /* Its endpoints controller's, and not yet adopted. */
};

enum listener_check {
    LISTENER_NONE,
    LISTENER_TCP,
    LISTENER_HTTP
};

struct instance_checks {
    char *ttl;   /* Of our TTL check, as written; NULL if it has none. */
    char *notes; /* That check's, or NULL. */
    bool passing;
    uint64_t output; /* A hash. */
    bool output_cut; /* Consul shows none, or says that it has cut it. */

    int64_t tcp_interval; /* Of our TCP check; 0 if it has none, and -1 if it does not say. */
    enum listener_check listener;
    bool has_alias;
};

enum readiness_seen {
    SEEN_NOTHING,
    SEEN_READY,
    SEEN_UNREADY,
    SEEN_BOTH
};

/* What this process knows about an ID beyond what Consul shows. */
struct instance_history {
    uint64_t sent; /* The hash of the definition that we last registered. */
    uint64_t
        output_sent; /* That of the output that we last gave its check, which Consul may cut. */
    int64_t refreshed_at;     /* When we last wrote the TTL check, or 0. */
    enum readiness_seen seen; /* Of the pod, while its Service was unknown. */
    bool tcp_started_passing; /* The TCP check was added so, and the pod has been ready since. */
    bool probing; /* Its check is to be written as it is, to see whether our token still may. */
    struct refusals *refusals;
};

/* Strings that do not apply are NULL. */
struct instance {
    char *id;
    char *destination;             /* A proxy's service ID. */
    char *token_hash;              /* Meta synced-with. */
    struct definition *definition; /* Of another's instance, only its name and address. */
    uint64_t whole, core;          /* Its definition_hash(). */

    size_t size;  /* Its budget_size_of(). */
    bool partial; /* It was too large to read, and 'definition' lacks its lists. */

    enum instance_owner owner;
    bool plain;
    char *pod_ns, *pod_name, *pod_uid;
    char *pod_key; /* Of another's instance, only if it has our TTL check: a legacy pod's. */
    char *service; /* The Kubernetes Service. */

    enum instance_state state;
    uint64_t digest; /* Of its text in the last list; 0 if we have written since. */
    struct instance_checks checks;
    struct instance_history history;
    struct instance *next_of_pod;
};

/* A claim without checks.  It adds a reference to the definition.  The last two may be NULL. */
struct instance *instance_create(const char *id, struct definition *, const char *destination,
                                 const char *token_hash);

/* A claim for the proxy, with its checks, of a registration whose service has this ID. */
struct instance *instance_create_proxy(const char *service_id, const struct registration *,
                                       const char *token_hash);

/* Takes an item of /v1/agent/services, or a registration body.  Returns NULL if it has no ID. */
struct instance *instance_parse(json_object *, bool consul_namespaces);

/* The same for one that is too large to parse, as an earlier release could register.  It keeps the
 * small members, which say whose it is, so that it can be replaced or removed. */
struct json_stream_item;
struct instance *instance_parse_partly(const struct json_stream_item *, bool consul_namespaces);

/* A claim on the same ID, with the same definition and checks. */
struct instance *instance_copy(const struct instance *);
void instance_destroy(void *);

/* Takes an item of /v1/agent/checks, or a check in a registration body. */
void instance_add_check(struct instance *, json_object *check);

/* Gives it our TTL check, for a pod of the namespace 'ns'.  'notes' may be NULL. */
void instance_set_ttl_check(struct instance *, const char *ns, const char *ttl, const char *notes,
                            bool passing);

bool instance_is_present(const struct instance *);     /* In Consul now. */
bool instance_was_registered(const struct instance *); /* That, or lost. */

/* True if it was registered for this very pod, which may be NULL. */
bool instance_is_of(const struct instance *, const struct pod *);

/* True if Consul's 'actual' need not be registered again to say what 'wanted' does. */
bool instance_satisfies(const struct instance *actual, const struct instance *wanted);

/* True if Consul shows the same of both. */
bool instance_equal(const struct instance *, const struct instance *);

/* The body that registers it, which the caller owns. */
json_object *instance_to_body(const struct instance *);
