/* The kinds of config entry that meshlet reads or writes, and whose an entry is. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* The UID of this Namespace names the cluster, so that several can share one Consul. */
#define ENTRY_CLUSTER_NAMESPACE "kube-system"

/* Each kind may need those before it: write in this order, and delete in reverse. */
enum entry_kind {
    ENTRY_PROXY_DEFAULTS, /* These two are only ever read. */
    ENTRY_TERMINATING,
    ENTRY_DEFAULTS,
    ENTRY_RESOLVER,
    ENTRY_SPLITTER,
    ENTRY_ROUTER,
    ENTRY_GATEWAY,
    N_ENTRY_KINDS
};

#define ENTRY_FIRST_WRITTEN ENTRY_DEFAULTS

/* Consul's name for it, as in /v1/config/<kind>. */
const char *entry_kind_name(enum entry_kind);

/* What an entry's Meta says of who wrote it.  To each job, the others' entries are foreign. */
struct entry_owner {
    const char *manager; /* One for each job. */
    const char *cluster; /* The UID of ENTRY_CLUSTER_NAMESPACE. */
};

#define ENTRY_MANAGER_ROUTES "meshlet"

bool entry_is_ours(json_object *entry, const struct entry_owner *);
void entry_set_owner(json_object *entry, const struct entry_owner *);
