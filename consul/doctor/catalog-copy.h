/* One reading of Consul's catalog, by name, as its clients would find it. */
#pragma once

#include "consul/sync/instance.h"
#include "k8s/util/dict.h"

struct catalog_node {
    char *name, *address;
    bool alive, failed; /* By its serfHealth; a node without an agent is neither. */
    bool maintenance;
};

struct catalog_entry {
    struct instance *instance;
    const struct catalog_node *node;
    bool maintenance;
    char *critical; /* The name of a critical check other than ours and those above; or NULL. */
    bool gateway;
    struct catalog_entry *next_of_pod, *next_of_name;
};

struct catalog_copy *catalog_copy_create(bool consul_namespaces);
void catalog_copy_destroy(struct catalog_copy *);

/* Takes a reply of /v1/health/service/<name>.  Returns false if it is malformed. */
bool catalog_copy_take_name(struct catalog_copy *, const char *reply, size_t length);

/* Takes a reply of /v1/catalog/nodes, and returns how many it has; or -1 if it is malformed. */
int catalog_copy_take_nodes(struct catalog_copy *, const char *reply, size_t length);

/* Names are keyed as "CONSUL_NAMESPACE/name", in lower case.  The caller frees the key. */
char *catalog_copy_key(const char *consul_ns, const char *name);

/* Records that a name's instances are not known. */
void catalog_copy_hide(struct catalog_copy *, const char *key);
bool catalog_copy_hides(const struct catalog_copy *, const char *key);
const struct dict *catalog_copy_hidden(const struct catalog_copy *); /* Only keys. */

const struct dict *
catalog_copy_nodes(const struct catalog_copy *); /* struct catalog_node, by name */
const struct dict *
catalog_copy_pods(const struct catalog_copy *); /* The first entry, by the pod's key. */
const struct dict *
catalog_copy_names(const struct catalog_copy *); /* The first entry, by catalog_copy_key(). */

/* True if DNS and proxies send it traffic. */
bool catalog_copy_is_passing(const struct catalog_entry *);
