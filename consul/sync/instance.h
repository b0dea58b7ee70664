/* One service instance on the Consul agent, in a compact form that is the same whether it was read
 * from the agent's list or from a registration body.  So the two can be compared. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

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
    bool has_ttl;
    bool passing;
    uint64_t output; /* Hashes. */
    uint64_t notes;

    enum listener_check listener;
    bool has_alias;
};

/* A write that Consul has turned down. */
struct refusal {
    unsigned count;
    uint64_t what; /* A hash of the write: a different one is tried at once. */
    int64_t retry_at;
    char *message; /* NULL while it may still be a passing fault. */
    bool forbidden;
    bool wanted; /* The plan under way still asks for such a write. */
};

enum refusal_slot {
    REFUSED_REGISTER,
    REFUSED_DEREGISTER,
    REFUSED_CHECK,
    N_REFUSAL_SLOTS
};

/* What this process knows about an ID beyond what Consul shows. */
struct instance_memory {
    bool registered; /* It has been in Consul, so putting it back is nothing new. */
    bool tentative;  /* The ID is reserved while the catalog is asked about the name. */
    bool held;       /* Kept as it is, since what the pod asks for cannot be had. */
    bool seen_ready, seen_unready; /* The pod, while its Service was unknown. */
    uint64_t sent;                 /* A hash of the definition that we last registered. */
    int64_t asked_at;              /* When this claim first waited for a server, or 0. */
    int64_t refreshed_at;          /* When we last updated the TTL check, or 0. */
    struct refusal refusals[N_REFUSAL_SLOTS];
};

/* Strings that do not apply are NULL. */
struct instance {
    char *id;
    char *name;
    char *consul_ns; /* NULL with Consul namespaces off. */
    char *address;
    int port;
    char *destination; /* A proxy's service ID. */

    enum instance_owner owner;
    bool plain;
    char *pod_ns, *pod_name, *pod_uid;
    char *pod_key;    /* Of another's instance, only if it has our TTL check: a legacy pod's. */
    char *service;    /* The Kubernetes Service. */
    char *token_hash; /* Meta synced-with. */

    /* The fields that we set, less the mark and the checks, as canonical JSON; NULL if another's.
     * 'core' hashes those that Consul's central configuration never adds to. */
    char *definition;
    uint64_t core;

    bool present;    /* In Consul now.  Otherwise this is only our claim on the ID. */
    uint64_t digest; /* Of its text in the last list; 0 if we have written since. */
    struct instance_checks checks;
    struct instance_memory memory;
    struct instance *next_of_pod;
};

/* Takes an item of /v1/agent/services, or a registration body.  Returns NULL if it has no ID. */
struct instance *instance_parse(json_object *, bool consul_namespaces);
void instance_destroy(void *);

/* Takes an item of /v1/agent/checks, or a check in a registration body. */
void instance_add_check(struct instance *, json_object *check);

/* True if Consul's 'actual' need not be registered again to say what 'wanted' does. */
bool instance_satisfies(const struct instance *actual, const struct instance *wanted);

/* True if Consul shows the same of both. */
bool instance_equal(const struct instance *, const struct instance *);

/* A body that registers one of ours again as it is, or was.  The caller owns it. */
json_object *instance_to_body(const struct instance *, const char *check_ttl, bool passing);
