/* What Consul says of one name's instances, cut down to what an EndpointSlice needs. */
#pragma once

#include <stdint.h>

#include "k8s/util/dict.h"

enum ip_family {
    IP_UNUSABLE, /* A host name, or an address that Kubernetes refuses. */
    IP_V4,
    IP_V6,
    N_IP_FAMILIES
};

/* As Kubernetes spells them; "" for IP_UNUSABLE.  'name' may be NULL. */
const char *ip_family_name(enum ip_family);
enum ip_family ip_family_parse(const char *name);

struct roster_entry {
    char *id, *node;
    char *address; /* In its canonical form, if it is usable. */
    enum ip_family family;
    int port; /* 0 if it has none. */
    bool healthy;
    struct strlist tags;
};

/* All zeroes is empty. */
struct roster {
    struct roster_entry *entries;
    size_t count;

    /* Some instances may be missing, as when ACLs hide them; so it cannot show that one is gone. */
    bool partial;
    uint64_t digest; /* Of all the above. */
};

/* Reads a reply of /v1/health/service/<name> into an empty roster.  Returns false, and leaves it
 * empty, unless it is one. */
bool roster_read(struct roster *, const char *reply, size_t length, bool filtered);
void roster_clear(struct roster *);

/* 'tag' may be NULL, which every instance has. */
bool roster_entry_has_tag(const struct roster_entry *, const char *tag);

/* Reads a reply of /v1/health/state/critical into a set of "node\ncheck\nservice", where a node's
 * own check has no service.  Returns false unless it is one. */
bool roster_read_critical(struct dict *checks, const char *reply, size_t length);

/* Adds to these sets the services, in lower case, and the nodes whose checks are in just one. */
void roster_diff_critical(const struct dict *before, const struct dict *after,
                          struct dict *services, struct dict *nodes);

/* Reads a reply of /v1/catalog/services.  Returns false unless it is one. */
bool roster_is_listed(const char *reply, size_t length, const char *name, bool *listed);
