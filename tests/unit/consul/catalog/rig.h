/* A node with the gated pod shop/p, as Kubernetes, the Consul agent and the catalog have it. */
#pragma once

#include "consul/catalog/difference.h"

#define META_OF(uid)                                                                               \
    "'Meta': {'synced-by': 'meshlet', 'external-k8s-ns': 'shop', 'external-k8s-ref-name': 'p',"    \
    " 'pod-uid': '" uid "'}"
#define WEB_WITH(fields) "{'ID': 'web', 'Service': 'web', 'Port': 80, " fields "}"
#define WEB WEB_WITH(META_OF("u1"))
#define PROXY                                                                                      \
    "{'ID': 'proxy', 'Service': 'web-proxy', 'Kind': 'connect-proxy',"                             \
    " 'Proxy': {'DestinationServiceID': 'web'}, " META_OF("u1") "}"

#define CHECK_ON(service, id, name, status)                                                        \
    "{'ServiceID': '" service "', 'CheckID': '" id "', 'Name': '" name "', 'Status': '" status "'" \
    "}"
#define SERF CHECK_ON("", "serfHealth", "Serf Health Status", "passing")
#define TTL(status)                                                                                \
    CHECK_ON("web", "shop/web/kubernetes-health-check", "Kubernetes Health Check", status)

struct catalog_rig {
    struct node_cache *cache;
    struct instance_table *table;
    struct node_copy *copy;
    struct sync_options options;
    struct comparison comparison;
};

/* The agent and the catalog both start with WEB, passing. */
struct catalog_rig *catalog_rig_create(void);
void catalog_rig_cleanup(struct catalog_rig **);
#define CATALOG_RIG                                                                                \
    __attribute__((cleanup(catalog_rig_cleanup))) struct catalog_rig *rig = catalog_rig_create()

/* These take JSON items, joined by commas. */
void rig_agent_has(struct catalog_rig *, const char *services, const char *checks);
void rig_catalog_has(struct catalog_rig *, const char *services, const char *checks);
const struct pod *rig_pod_is(struct catalog_rig *, const char *uid, const char *conditions);
