/* What each Consul version accepts.  An unknown field is a 400 even when it is empty. */
#pragma once

#include <stdbool.h>

/* All zeroes means unknown, which counts as current. */
struct consul_version {
    int major, minor, patch;
};

enum consul_feature {
    CONSUL_ROUTES,            /* Config entries with Meta, and ingress gateways. */
    CONSUL_TRANSPARENT_PROXY, /* Proxy.Mode */
    CONSUL_REPEATED_EXPOSE_PATHS,
    CONSUL_PARTITIONS,
    CONSUL_HEADER_MODIFIERS,
    CONSUL_PEERS,
    CONSUL_MANUAL_VIRTUAL_IPS,
};

/* Takes 1.8, 1.8.7, v1.8.7 and 1.15.2+ent. */
bool consul_version_parse(const char *, struct consul_version *);
char *consul_version_format(struct consul_version); /* The caller frees it. */

bool consul_supports(struct consul_version, enum consul_feature);

/* The first version with the feature, such as "1.10". */
const char *consul_feature_since(enum consul_feature);
