/* The settings in force, typed.  docs/settings.md describes each.  Strings are never NULL, and
 * durations are milliseconds. */
#pragma once

#include "agent/runtime/log.h"
#include "consul/registration/options.h"

enum rollouts_mode {
    ROLLOUTS_GUARD,
    ROLLOUTS_DRIVE,
    ROLLOUTS_OBSERVE,
    ROLLOUTS_OFF
};

enum routes_unmatched {
    UNMATCHED_REJECT,
    UNMATCHED_PARENT
};

/* Until this node's NodeSummaries have been read, the settings may lack a layer. */
enum profiles_state {
    PROFILES_KNOWN,
    PROFILES_UNREAD,     /* Nothing is written. */
    PROFILES_UNREADABLE, /* Nothing is rewritten. */
};

/* In the order of the setting's choices. */
enum agent_role {
    AGENT_ROLE_ALL,
    AGENT_ROLE_NODE,
    AGENT_ROLE_CLUSTER,
};

struct settings {
    enum agent_role role;
    const char *node_name;

    struct kubernetes_settings {
        const char *kubeconfig;
        const char *service_account_dir;
    } kubernetes;

    struct consul_settings {
        const char *address;
        const char *token; /* From CONSUL_HTTP_TOKEN. */
        const char *token_file;
        const char *auth_method;
        const char *ca_file;
        const char *cert_file;
        const char *key_file;
        const char *tls_server_name;
        int64_t resync;
    } consul;

    /* sync.*, mesh.*, and the consul.* and rollouts.* keys that shape registrations.  Its version
     * is consul.version; an agent uses consul_client_version() instead. */
    struct sync_options sync;
    const char *yield_to_lease;
    const char *yield_namespace;
    bool dry_run;

    struct redis_settings {
        const char *url;
        const char *password_file;
        const char *ca_file;
        const char *cert_file;
        const char *key_file;
        struct strlist sentinels;
        const char *prefix;
        int64_t lease_ttl;
    } redis;

    struct {
        enum rollouts_mode mode;
        int64_t guard_delay;
        bool require_sidecar;
    } rollouts;

    struct {
        bool enabled;
        enum routes_unmatched unmatched;
    } routes;

    struct {
        bool enabled;
    } import;

    struct {
        bool enabled;
        enum profiles_state state; /* No key: see config_set_profiles_state(). */
    } profiles;

    struct {
        const char *socket;
        const char *listen;
    } status;

    struct {
        enum log_level level;
        enum log_format format;
    } log;
};
