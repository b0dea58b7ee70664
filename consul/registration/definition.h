/* What an instance says of itself, apart from its ID, its checks and the token that registered it.
 * It is built from annotations or read from the agent's list, and the two can be compared: Consul
 * reads a registration back with added fields and defaults, and this keeps only what we set.
 *
 * A definition is shared by reference, and not changed once it has been. */
#pragma once

#include <json-c/json.h>
#include <stdint.h>

#include "k8s/util/strlist.h"

#define META_SYNCED_BY "synced-by"
#define META_SYNCED_WITH "synced-with"
#define META_POD_UID "pod-uid"
#define MESHLET_OWNER "meshlet"
#define CONSUL_K8S_OWNER "consul-k8s-endpoints-controller"

struct meta_pair {
    char *key, *value;
};

struct upstream {
    char *name, *ns, *partition, *peer, *datacenter;
    int port;
    bool prepared_query;
};

struct exposed_path {
    int listener_port, local_port;
    char *path;
};

struct sidecar {
    char *service_name;
    char *local_address;
    int local_port;
    struct upstream *upstreams;
    size_t n_upstreams;

    /* Consul's central configuration can fill these in. */
    char *metrics_address;
    char *mode;
    struct exposed_path *paths;
    size_t n_paths;
};

/* Strings that do not apply are NULL, and numbers 0. */
struct definition {
    unsigned references;
    char *name;
    char *consul_ns; /* NULL with Consul namespaces off. */
    char *address;
    int port;
    struct strlist tags;
    struct meta_pair *meta; /* In the order set; without META_SYNCED_WITH. */
    size_t n_meta;
    int passing_weight, warning_weight;
    char *virtual_address;
    int virtual_port;
    struct sidecar *sidecar; /* NULL unless it is a connect-proxy. */
};

#define AUTO_DEFINITION __attribute__((cleanup(definition_cleanup)))

struct definition *definition_create(const char *name, const char *consul_ns, const char *address);

/* Takes an item of /v1/agent/services, or a registration body. */
struct definition *definition_parse(json_object *service, bool consul_namespaces);

/* The start of the definition of a service's proxy: the same address, tags and Meta. */
struct definition *definition_create_proxy(const struct definition *service, const char *name);

struct definition *definition_ref(struct definition *);
void definition_unref(struct definition *);
void definition_cleanup(struct definition **);

const char *definition_meta(const struct definition *, const char *key); /* NULL if absent. */
void definition_set_meta(struct definition *, const char *key, const char *value);

/* These copy the strings. */
void definition_add_upstream(struct definition *, const struct upstream *);
void definition_add_path(struct definition *, int listener_port, int local_port, const char *path);

/* Equal for two that mean the same to Consul.  With 'core_only', it leaves out the proxy's fields
 * that config entries can fill in. */
uint64_t definition_hash(const struct definition *, bool core_only);

/* A body for /v1/agent/service/register, which the caller owns.  'destination' is a proxy's
 * service ID.  'checks' is taken over.  The last three may be NULL. */
json_object *definition_to_body(const struct definition *, const char *id, const char *destination,
                                const char *token_hash, json_object *checks);
