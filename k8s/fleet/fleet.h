/* The agents of a cluster, as its Nodes, NodeReports and meshlet's own pods show them.  A report is
 * no heartbeat, so it is believed only as far as the other two do not gainsay it. */
#pragma once

#include <json-c/json.h>

#include "k8s/util/dict.h"

#define FLEET_POD_SELECTOR "app.kubernetes.io/name=meshlet"

/* Worst first. */
enum agent_state {
    AGENT_NODE_DOWN,
    AGENT_MISSING,
    AGENT_STOPPED, /* On a host, and its last report says so. */
    AGENT_FAILING,
    AGENT_UNREADY,
    AGENT_UNREPORTED,
    AGENT_UNSYNCED,
    AGENT_DRY_RUN,
    AGENT_OTHER_VERSION,
    AGENT_UNKNOWN,    /* Nothing that could be read tells. */
    AGENT_NOT_WANTED, /* None runs here, and the Node's taints or its OS say why. */
    AGENT_UNVERIFIED, /* Its last report is good, but no pod shows that it still runs. */
    AGENT_WELL,
};

/* A node, or an agent whose role is cluster. */
struct fleet_member {
    char *name;
    bool is_cluster;

    bool has_node, node_down, node_set_apart;
    struct strlist addresses;

    char *pod;         /* The agent's, as NAMESPACE/NAME; or NULL. */
    char *pod_trouble; /* Why it is not ready, or NULL. */
    bool pod_leaving;

    json_object *report;        /* Its "status", or NULL. */
    json_object *configuration; /* Its NodeConfiguration's "settings", or NULL. */
};

enum fleet_source {
    FLEET_NODES,
    FLEET_REPORTS,
    FLEET_PODS,
    FLEET_CONFIGURATIONS,
    N_FLEET_SOURCES
};

struct fleet *fleet_create(void);
void fleet_destroy(struct fleet *);

void fleet_add(struct fleet *, enum fleet_source, json_object *);

/* All of that kind have been added, so one that is not here does not exist. */
void fleet_set_complete(struct fleet *, enum fleet_source);
bool fleet_is_complete(const struct fleet *, enum fleet_source);

/* Call after the last of the above.  It drops the reports that have outlived their agents, and
 * adds a member called "cluster" if no agent has that role and one should. */
void fleet_settle(struct fleet *);

/* Every struct fleet_member. */
const struct dict *fleet_members(const struct fleet *);

/* NULL if nothing is known of that node. */
const struct fleet_member *fleet_node(const struct fleet *, const char *name);

/* The report of some agent that registers pods, or NULL. */
json_object *fleet_any_report(const struct fleet *);

/* How many of its problems its report has no room for. */
int64_t fleet_unlisted(const struct fleet_member *);

enum agent_state fleet_state(const struct fleet *, const struct fleet_member *);

/* What that state rests on, as a clause that the caller frees; "" if all is well. */
char *fleet_detail(const struct fleet *, const struct fleet_member *);

/* What "meshlet status --cluster" prints:
 *
 *     {"healthy", "known", "version",
 *      "nodes": [{"name", "role", "state", "detail", "version", "instances", "problems"}],
 *      "problems": [{"reason", "count", "items": [{"object", "message", "node"}]}],
 *      "problems_unlisted", "leases": [{"name", "holder"}]}
 *
 * With an 'ns', only the problems of that namespace. */
json_object *fleet_to_json(const struct fleet *, const char *ns);
