/* The kinds of config entry that routes become, and whose an entry is. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* The UID of this Namespace names the cluster, so that several can share one Consul. */
#define ENTRY_CLUSTER_NAMESPACE "kube-system"

/* Each kind may need those before it: write in this order, and delete in reverse. */
enum entry_kind {
    ENTRY_PROXY_DEFAULTS, /* Only ever read. */
    ENTRY_DEFAULTS,
    ENTRY_SPLITTER,
    ENTRY_ROUTER,
    ENTRY_GATEWAY,
    N_ENTRY_KINDS
};

#define ENTRY_FIRST_WRITTEN ENTRY_DEFAULTS

/* Consul's name for it, as in /v1/config/<kind>. */
const char *entry_kind_name(enum entry_kind);

/* True if the entry's Meta says that meshlet wrote it for the cluster with this UID. */
bool entry_is_ours(json_object *entry, const char *cluster);

/* Makes it so. */
void entry_set_owner(json_object *entry, const char *cluster);
