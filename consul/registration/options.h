/* The settings that shape registrations.  docs/settings.md describes each. */
#pragma once

#include <stdint.h>

#include "consul/api/version.h"
#include "k8s/util/strlist.h"

#define DEFAULT_CHECK_TTL "100000h"

enum plain_mode {
    PLAIN_ANNOTATED,
    PLAIN_ALL,
    PLAIN_OFF
};

enum plain_address {
    PLAIN_ADDRESS_POD,
    PLAIN_ADDRESS_HOST
};

enum plain_check {
    PLAIN_CHECK_OFF,
    PLAIN_CHECK_TCP
};

enum tproxy_mode {
    TPROXY_AUTO,
    TPROXY_ON,
    TPROXY_OFF
};

/* Borrows its strings and lists. */
struct sync_options {
    struct consul_version version;

    bool namespaces;
    const char *destination_namespace;
    bool namespace_mirroring;
    const char *mirroring_prefix;
    const char *cross_namespace_policy;
    const char *partition;

    const char *check_ttl; /* As written. */

    struct strlist allow_namespaces;
    struct strlist deny_namespaces;
    struct strlist extra_tags;
    bool mesh;
    bool name_guard;
    enum plain_mode plain;
    const char *plain_tag;
    enum plain_address plain_address;
    enum plain_check plain_check;
    int64_t plain_check_interval;
    bool namespace_suffix;

    enum tproxy_mode transparent_proxy;
    bool overwrite_probes;
    bool metrics;
    int metrics_port;

    const char *identity_key;
    const char *env_key;
};
